//! Runs the first case of the bundle that the image holds, and exits 0 only if the outputs match.

#![no_std]
#![no_main]

mod settings;

use core::hint::black_box;
use core::ops::Range;

use rushlight::{
    Aligned, ErrorKind, Instance, Method, Outputs, Program, TensorInfo, TensorRef, Tolerance, Value,
};
use rushlight_firmware::{Stored, entry, log, rushlight_inference, stack};
use semihosting::process::exit;
use settings::{ARENA_SIZE, DTYPES, INPUTS, METHOD, OPERATORS, OUTPUTS, PROGRAM, TOLERANCES};

const TOLERANCE: Tolerance = Tolerance::new(TOLERANCES.0, TOLERANCES.1);

#[unsafe(link_section = ".model")]
static BUNDLE: Aligned<[u8; settings::BUNDLE.len()]> =
    Aligned(*settings::BUNDLE.first_chunk().unwrap());
#[unsafe(link_section = ".model")]
static DATA: Aligned<[u8; settings::DATA.len()]> = Aligned(*settings::DATA.first_chunk().unwrap());

static mut ARENA: Aligned<[u8; ARENA_SIZE]> = Aligned([0; ARENA_SIZE]);

#[inline(always)]
fn value(stored: &Stored) -> Value<'static> {
    match *stored {
        Stored::Tensor(dtype, sizes, dim_order, ref bytes) => {
            let info = TensorInfo::with_dim_order(dtype, sizes, dim_order);
            let tensor = info.and_then(|info| TensorRef::from_bytes(info, part(bytes.clone())));
            tensor.unwrap_or_else(|cause| refuse(cause)).into()
        }
        Stored::Scalar(scalar) => scalar.into(),
    }
}

/// The compiler must not read the model: the figures are those of one that arrives at run time.
#[inline(always)]
fn part(bytes: Range<usize>) -> &'static [u8] {
    black_box(BUNDLE.0.get(bytes).unwrap_or_default())
}

#[entry]
fn main() -> ! {
    log::open(c":tt");
    stack::paint();
    // SAFETY: this is the only reference to the arena, and `main` runs once.
    let arena = unsafe { (&raw mut ARENA.0).as_mut_unchecked() };
    let mut instance = load(arena);
    let method = &mut prepare(&mut instance);
    let outputs = or_exit(rushlight_inference(method));
    defmt::info!("stack: {=usize} bytes", stack::high_water_mark().unwrap_or(usize::MAX));
    exit(i32::from(!matches(&outputs)))
}

#[inline(always)]
fn or_exit<T>(result: rushlight::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => refuse(error.kind()),
    }
}

#[inline(never)]
fn refuse(cause: ErrorKind) -> ! {
    // The names of all causes would take 400 bytes of flash.
    defmt::error!("error {=u8:#04x}; `rushlight verify` names its cause and place", cause.code());
    exit(2)
}

// The steps are calls, so that their temporaries are off the stack during the inference.

#[inline(never)]
fn load(arena: &'static mut [u8]) -> Instance<'static> {
    let mut program = or_exit(Program::parse(part(PROGRAM)));
    if !DATA.0.is_empty() {
        program = or_exit(program.with_data(black_box(&DATA.0[..])));
    }
    or_exit(Instance::new(program, OPERATORS, arena))
}

/// The case's method, with its inputs set.
#[inline(never)]
fn prepare<'m, 'a>(instance: &'m mut Instance<'a>) -> Method<'m, 'a> {
    let mut method = or_exit(instance.method(METHOD));
    for (index, input) in INPUTS.iter().enumerate() {
        or_exit(method.set_value(index, value(input)));
    }
    method
}

#[inline(never)]
fn matches(outputs: &Outputs<'_>) -> bool {
    if outputs.len() != OUTPUTS.len() {
        defmt::error!("the case expects another number of outputs");
        return false;
    }
    for (index, expected) in OUTPUTS.iter().enumerate() {
        let (expected, found) = (value(expected), or_exit(outputs.value(index)));
        if TOLERANCE.compare_for::<{ DTYPES.bits() }>(&expected, &found).is_err() {
            defmt::error!("output {=usize} does not match", index);
            return false;
        }
    }
    defmt::info!("the outputs match");
    true
}

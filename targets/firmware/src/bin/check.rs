//! Runs the first case of the bundle that the image holds, and exits 0 only if the outputs match.

#![no_std]
#![no_main]

mod settings;

use core::hint::black_box;

use rushlight::{
    Aligned, Bundle, Case, ErrorKind, Instance, Method, Outputs, Program, Suite, Tolerance,
};
use rushlight_firmware::{entry, log, rushlight_inference, stack};
use semihosting::process::exit;
use settings::{ARENA_SIZE, DTYPES, OPERATORS, TOLERANCES};

const TOLERANCE: Tolerance = Tolerance::new(TOLERANCES.0, TOLERANCES.1);

#[unsafe(link_section = ".model")]
static BUNDLE: Aligned<[u8; settings::BUNDLE.len()]> =
    Aligned(*settings::BUNDLE.first_chunk().unwrap());
#[unsafe(link_section = ".model")]
static DATA: Aligned<[u8; settings::DATA.len()]> = Aligned(*settings::DATA.first_chunk().unwrap());

static mut ARENA: Aligned<[u8; ARENA_SIZE]> = Aligned([0; ARENA_SIZE]);

#[entry]
fn main() -> ! {
    log::open(c":tt");
    stack::paint();
    // SAFETY: this is the only reference to the arena, and `main` runs once.
    let arena = unsafe { (&raw mut ARENA.0).as_mut_unchecked() };
    // The compiler must not read the model: the figures are those of one that arrives at run time.
    let bundle = or_exit(Bundle::parse(black_box(&BUNDLE.0[..])));
    let mut instance = load(&bundle, arena);
    let (method, case) = &mut prepare(&bundle, &mut instance);
    let outputs = or_exit(rushlight_inference(method));
    defmt::info!("stack: {=usize} bytes", stack::high_water_mark().unwrap_or(usize::MAX));
    exit(i32::from(!matches(case, &outputs)))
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
fn load(bundle: &Bundle<'static>, arena: &'static mut [u8]) -> Instance<'static> {
    let mut program = or_exit(Program::parse(bundle.program()));
    if !DATA.0.is_empty() {
        program = or_exit(program.with_data(black_box(&DATA.0[..])));
    }
    or_exit(Instance::new(program, OPERATORS, arena))
}

#[inline(always)]
fn first_case<'a>(bundle: &Bundle<'a>) -> (Suite<'a>, Case<'a>) {
    for suite in bundle.suites() {
        let suite = or_exit(suite);
        if let Some(case) = suite.cases().next() {
            return (suite, or_exit(case));
        }
    }
    refuse(ErrorKind::NoSuchMethod)
}

/// The first case, and its method with the inputs set.
#[inline(never)]
fn prepare<'m, 'a>(
    bundle: &Bundle<'a>,
    instance: &'m mut Instance<'a>,
) -> (Method<'m, 'a>, Case<'a>) {
    let (suite, case) = first_case(bundle);
    let mut method = or_exit(instance.method_for(&suite));
    for (index, input) in case.inputs().enumerate() {
        or_exit(method.set_value(index, or_exit(input)));
    }
    (method, case)
}

#[inline(never)]
fn matches(case: &Case<'_>, outputs: &Outputs<'_>) -> bool {
    if outputs.len() != case.outputs().len() {
        defmt::error!("the case expects another number of outputs");
        return false;
    }
    for (index, expected) in case.outputs().enumerate() {
        let (expected, found) = (or_exit(expected), or_exit(outputs.value(index)));
        if TOLERANCE.compare_for::<{ DTYPES.bits() }>(&expected, &found).is_err() {
            defmt::error!("output {=usize} does not match", index);
            return false;
        }
    }
    defmt::info!("the outputs match");
    true
}

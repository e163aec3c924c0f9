//! Runs the first case of the bundle that the image holds, and exits 0 only if the outputs match.

#![no_std]
#![no_main]

mod inference;
mod settings;

use core::hint::black_box;

use inference::rushlight_inference;
use rushlight::{Aligned, Instance, Method, Outputs, Program, Tolerance, Value};
use rushlight_firmware::host::exit;
use rushlight_firmware::verdict::{self, or_exit};
use rushlight_firmware::{log, stack};
use settings::{
    ARENA_SIZE, DTYPES, INPUTS, METHOD, OPERATORS, OUTPUTS, OUTPUTS_ARE_ALIKE, PROGRAM, TOLERANCES,
};

const TOLERANCE: Tolerance = Tolerance::new(TOLERANCES.0, TOLERANCES.1);

#[unsafe(link_section = ".model")]
static BUNDLE: Aligned<[u8; settings::BUNDLE.len()]> =
    Aligned(*settings::BUNDLE.first_chunk().unwrap());
#[unsafe(link_section = ".model")]
static DATA: Aligned<[u8; settings::DATA.len()]> = Aligned(*settings::DATA.first_chunk().unwrap());

static mut ARENA: Aligned<[u8; ARENA_SIZE]> = Aligned([0; ARENA_SIZE]);

rushlight_firmware::entry!(run);

#[inline(always)]
fn run() -> ! {
    log::open(c":tt");
    stack::paint();
    // SAFETY: this is the only reference to the arena, and `main` runs once.
    let arena = unsafe { (&raw mut ARENA.0).as_mut_unchecked() };
    let mut instance = load(arena);
    let method = &mut prepare(&mut instance);
    let outputs = or_exit(rushlight_inference(method));
    verdict::log_stack();
    verdict::conclude(first_mismatch(&outputs))
}

// The steps are calls, so that their temporaries are off the stack during the inference.

#[inline(never)]
fn load(arena: &'static mut [u8]) -> Instance<'static> {
    // The compiler must not read the model: the figures are those of one that arrives at run time.
    let mut program = or_exit(Program::parse(black_box(BUNDLE.0.get(PROGRAM).unwrap_or_default())));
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
        or_exit(method.set_value(index, input.value(&BUNDLE.0)));
    }
    method
}

#[inline(never)]
fn first_mismatch(outputs: &Outputs<'_>) -> Option<usize> {
    if outputs.len() != OUTPUTS.len() {
        defmt::error!("the case expects another number of outputs");
        exit(1);
    }
    OUTPUTS.iter().enumerate().position(|(index, expected)| {
        let (expected, found) = (expected.value(&BUNDLE.0), or_exit(outputs.value(index)));
        match (expected, found) {
            _ if !OUTPUTS_ARE_ALIKE => {
                TOLERANCE.compare_for::<{ DTYPES.bits() }>(&expected, &found).is_err()
            }
            // This takes far less flash.
            (Value::Tensor(expected), Value::Tensor(found)) => {
                let dtype = expected.info().dtype();
                !TOLERANCE.accepts::<{ DTYPES.bits() }>(dtype, expected.bytes(), found.bytes())
            }
            _ => true,
        }
    })
}

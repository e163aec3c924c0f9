//! Runs the first case of the bundle that the image holds, and exits 0 only if the outputs match.

#![no_std]
#![no_main]

mod settings;

use core::hint::black_box;

use rushlight::{Aligned, Bundle, Case, ErrorKind, Instance, Outputs, Program, Tolerance};
use rushlight_firmware::{entry, log, rushlight_inference, stack};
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
    let status = run(arena).map_or_else(
        |error| {
            defmt::error!("{}", error);
            2
        },
        |matched| i32::from(!matched),
    );
    semihosting::process::exit(status)
}

fn run(arena: &mut [u8]) -> rushlight::Result<bool> {
    // The compiler must not read the model: the figures are those of one that arrives at run time.
    let bundle = Bundle::parse(black_box(&BUNDLE.0[..]))?;
    let mut program = Program::parse(bundle.program())?;
    if !DATA.0.is_empty() {
        program = program.with_data(black_box(&DATA.0[..]))?;
    }
    let mut instance = Instance::new(program, OPERATORS, arena)?;

    for suite in bundle.suites() {
        let suite = suite?;
        let Some(case) = suite.cases().next().transpose()? else { continue };
        let mut method = instance.method_for(&suite)?;
        for (index, input) in case.inputs().enumerate() {
            method.set_value(index, input?)?;
        }
        let outputs = rushlight_inference(&mut method)?;
        defmt::info!("stack: {=usize} bytes", stack::high_water_mark().unwrap_or(usize::MAX));
        return matches(&case, &outputs);
    }
    Err(ErrorKind::NoSuchMethod.into())
}

fn matches(case: &Case<'_>, outputs: &Outputs<'_>) -> rushlight::Result<bool> {
    if outputs.len() != case.outputs().len() {
        defmt::error!("the case expects another number of outputs");
        return Ok(false);
    }
    for (index, expected) in case.outputs().enumerate() {
        if TOLERANCE.compare_for::<{ DTYPES.bits() }>(&expected?, &outputs.value(index)?).is_err() {
            defmt::error!("output {=usize} does not match", index);
            return Ok(false);
        }
    }
    defmt::info!("the outputs match");
    Ok(true)
}

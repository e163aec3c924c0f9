//! Compares each kernel that has code for one instruction set with a naive reference on seeded random cases, on an emulated core.
//!
//! `cargo run --release --target TARGET` in this folder runs it: `.cargo/config.toml` lists the
//! targets, of which `thumbv7em-none-eabihf` tests the DSP kernels and `thumbv8m.main-none-eabihf` Helium's.
//! After `-- -append WORD`, it runs only the tests whose names hold that word.

#![no_std]
#![no_main]

mod add;
mod chain;
mod convolution;
mod crossed;
mod elementwise;
mod expanded;
mod fence;
mod float_layers;
mod floats;
mod kernels;
mod linear;
mod machine;
mod mixed;
mod planted;
mod pool;
mod random;
mod recurrent;
mod rescale;
mod transposed;
mod unpadded;
mod weighted;
mod words;

use fastrand::Rng;
use fence::Fences;
use rushlight_kernels::Isa;
use rushlight_kernels::chain::Kind;
use semihosting::experimental::env;
use semihosting::{print, println};

/// Draws one case and panics if the kernel gets it wrong.
type Test = fn(&mut Rng, &mut Fences);

/// The tests beside those of the table of kernels, each with its name and number of cases.
const FUNCTIONS: &[(&str, u64, Test)] = &[
    ("stock convolution", 1500, convolution::dense),
    ("stock depthwise", 1500, convolution::depthwise),
    ("dilated depthwise", 300, convolution::dilated_depthwise),
    ("convolution and depthwise with shifted scales", 400, convolution::shifted_scales),
    ("stock linear", 600, linear::linear),
    ("sums of rows", 200, linear::sums_of_rows),
    ("add", 600, add::add),
    ("transposed convolution", 300, transposed::transposed),
    ("int16 sums and products", 400, mixed::int16_pairs),
    ("damaged int4 and int16", 600, mixed::damaged),
    ("moves in a chain", 300, chain::moves),
    ("pooling", 400, pool::pool),
    ("multiply", 300, elementwise::multiply),
    ("minimum and maximum", 200, elementwise::extremum),
    ("look-up", 100, elementwise::look_up),
    ("quantize and dequantize", 300, elementwise::convert),
    ("quantize by division", 300, elementwise::divide),
    ("transpose", 60, elementwise::transpose),
    ("float arithmetic and where", 300, floats::elementwise),
    ("float sums and extremes", 300, floats::reduce),
    ("strided copies", 300, floats::copy),
];

#[machine::entry]
fn main() -> ! {
    // The first argument is the image's path.
    let arguments = env::args::<512>().unwrap();
    let filter = (&arguments).nth(1).map_or("", Result::unwrap);
    println!("instruction set: {:?}", Isa::NATIVE);
    fence::raise();
    machine::start_interrupts();
    planted::FAULTS.iter().filter(|(name, _)| *name == filter).for_each(|(_, fault)| fault());
    let run = |name: &str, cases: u64, test: &dyn Fn(&mut Rng, &mut Fences)| {
        if !name.contains(filter) {
            return;
        }
        // Armv6-M takes three times as many instructions for a case, and RISC-V's vectors run thrice.
        let cases = cases.div_ceil(match Isa::NATIVE {
            Isa::Armv6m => 3,
            Isa::Rv32Vector => 5,
            _ => 1,
        });
        print!("{name}: {cases} cases, ");
        let before = machine::interrupt_count();
        (0..cases).for_each(|seed| fence::with_fences(seed, test));
        println!("{} interrupts", machine::interrupt_count() - before);
    };
    FUNCTIONS.iter().for_each(|(name, cases, test)| run(name, *cases, test));
    for &kind in Kind::ALL {
        if let Some((cases, test)) = kernels::test_of(kind) {
            let cases = if kernels::falls_back(kind) { cases / 8 } else { cases };
            run(kind.name(), cases, &|random, fences| test(random, fences, kind));
        }
    }
    fence::exit_by_crossing()
}

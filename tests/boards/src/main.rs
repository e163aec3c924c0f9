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
mod floats;
mod linear;
mod machine;
mod mixed;
mod planes;
mod planted;
mod pool;
mod random;
mod transposed;
mod words;

use fastrand::Rng;
use fence::Fences;
use rushlight_kernels::Isa;
use semihosting::experimental::env;
use semihosting::{print, println};

/// Draws one case and panics if the kernel gets it wrong.
type Test = fn(&mut Rng, &mut Fences);

/// Each test's name and number of cases.
const TESTS: &[(&str, u64, Test)] = &[
    ("convolution", 1500, convolution::dense),
    ("depthwise", 1500, convolution::depthwise),
    ("dilated depthwise", 300, convolution::dilated_depthwise),
    ("convolution and depthwise with shifted scales", 400, convolution::shifted_scales),
    ("linear", 600, linear::linear),
    ("sums of rows", 200, linear::sums_of_rows),
    ("add", 600, add::add),
    ("transposed convolution", 300, transposed::transposed),
    ("convolution in a chain", 600, chain::convolution),
    ("paired convolution", 200, chain::paired_convolution),
    ("blocked convolution", 500, chain::blocked_convolution),
    ("blocked convolution, rectified", 300, chain::rectified_convolution),
    ("blocked convolution, shifted", 300, chain::shifted_convolution),
    ("Winograd convolution", 300, expanded::winograd),
    ("spaced convolution", 400, expanded::spaced),
    ("fitted convolution", 400, expanded::fitted),
    ("column convolution", 400, chain::column_convolution),
    ("depthwise in a chain", 1200, chain::depthwise),
    ("depthwise planes", 600, planes::depthwise),
    ("short windows in a chain", 400, chain::short_windows),
    ("overlapping depthwise", 800, chain::overlapping_depthwise),
    ("linear in a chain", 500, chain::linear),
    ("crossed linear", 400, crossed::linear),
    ("int4 weights", 300, mixed::int4),
    ("int16 dense", 300, mixed::int16_dense),
    ("int16 by channel", 300, mixed::int16_depthwise),
    ("int16 sums and products", 400, mixed::int16_pairs),
    ("damaged int4 and int16", 600, mixed::damaged),
    ("moves in a chain", 300, chain::moves),
    ("global pooling", 200, chain::global_pool),
    ("pooling", 400, pool::pool),
    ("multiply", 300, elementwise::multiply),
    ("minimum and maximum", 200, elementwise::extremum),
    ("look-up", 100, elementwise::look_up),
    ("quantize and dequantize", 300, elementwise::convert),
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
    for &(name, cases, test) in TESTS.iter().filter(|(name, ..)| name.contains(filter)) {
        // Armv6-M takes three times as many instructions for a case, and RISC-V's vectors run thrice.
        let cases = cases.div_ceil(match Isa::NATIVE {
            Isa::Armv6m => 3,
            Isa::Rv32Vector => 5,
            _ => 1,
        });
        print!("{name}: {cases} cases, ");
        let before = machine::interrupt_count();
        for seed in 0..cases {
            fence::with_fences(seed, test);
        }
        println!("{} interrupts", machine::interrupt_count() - before);
    }
    fence::exit_by_crossing()
}

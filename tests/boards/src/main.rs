//! Compares each kernel that has code for one instruction set with a naive reference on seeded random cases, on an emulated core.
//!
//! `cargo run --release --target TARGET` in this folder runs it: `thumbv7m-none-eabi` tests the
//! portable kernels, `thumbv7em-none-eabihf` the DSP ones and `thumbv8m.main-none-eabihf` Helium's.

#![no_std]
#![no_main]

mod add;
mod chain;
mod convolution;
mod elementwise;
mod fence;
mod floats;
mod linear;
mod pool;
mod random;
mod transposed;

use fastrand::Rng;
use fence::Fences;
use semihosting::println;

/// Draws one case and panics if the kernel gets it wrong.
type Test = fn(&mut Rng, &mut Fences);

/// Each test's name and number of cases.
const TESTS: &[(&str, u64, Test)] = &[
    ("convolution", 1500, convolution::dense),
    ("depthwise", 1500, convolution::depthwise),
    ("linear", 600, linear::linear),
    ("add", 600, add::add),
    ("transposed convolution", 300, transposed::transposed),
    ("convolution in a chain", 600, chain::convolution),
    ("paired convolution", 1000, chain::paired_convolution),
    ("column convolution", 400, chain::column_convolution),
    ("depthwise in a chain", 1200, chain::depthwise),
    ("linear in a chain", 500, chain::linear),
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

#[cortex_m_rt::entry]
fn main() -> ! {
    fence::raise();
    for &(name, cases, test) in TESTS {
        println!("{name}: {cases} cases");
        for seed in 0..cases {
            fence::with_fences(seed, test);
        }
    }
    fence::exit_by_crossing()
}

//! As `check`, for a model that is compiled into the image.

#![no_std]
#![no_main]

mod settings;

use rushlight::Result;
use rushlight_firmware::{log, stack, verdict};
use settings::Model;

static mut MODEL: Model = Model::new();

/// One execution and nothing else, as a function that a cycle meter can find.
#[inline(never)]
#[unsafe(no_mangle)]
fn rushlight_inference(model: &mut Model) -> Result<()> {
    settings::infer(model)
}

rushlight_firmware::entry!(run);

#[inline(always)]
fn run() -> ! {
    log::open(c":tt");
    stack::paint();
    // SAFETY: this is the only reference to the model, and `main` runs once.
    let model = unsafe { (&raw mut MODEL).as_mut_unchecked() };
    verdict::or_exit(settings::set_inputs(model));
    verdict::or_exit(rushlight_inference(model));
    verdict::log_stack();
    verdict::conclude(verdict::or_exit(settings::first_mismatch(model)))
}

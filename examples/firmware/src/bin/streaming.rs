//! A model with state, fed one sample at a time, then reset.
//!
//! The model averages its last four samples. Its buffer lives in the arena, between executions.

#![no_std]
#![no_main]

use rushlight::{Instance, Result};
use static_cell::ConstStaticCell;

rushlight::include_program!(average);

static ARENA: ConstStaticCell<average::Arena> = ConstStaticCell::new(average::Arena::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    examples::finish(run())
}

fn run() -> Result<()> {
    let mut instance = Instance::new(average::program()?, average::OPERATORS, ARENA.take())?;
    stream(&mut instance, &[4.0, 8.0, 12.0, 16.0, 20.0])?;
    defmt::info!("reset");
    instance.reset()?;
    stream(&mut instance, &[20.0])
}

fn stream(instance: &mut Instance<'_>, samples: &[f32]) -> Result<()> {
    let mut forward = instance.method("forward")?;
    for &sample in samples {
        forward.set_input(0, &[sample])?;
        defmt::info!("{} gives {}", sample, forward.execute()?.get::<f32>(0)?);
    }
    Ok(())
}

//! The kernels with no program: four frames of a classifier's scores become its two best guesses.
//!
//! Firmware that needs only this depends on `rushlight-kernels`, which `rushlight::kernels` is.

#![no_std]
#![no_main]

use rushlight::kernels::index::Dims;
use rushlight::kernels::order::{Direction, topk, topk_scratch_len};
use rushlight::kernels::tensor::{View, ViewMut};
use rushlight::kernels::{Result, reduction};

const CLASSES: usize = 3;
const FRAMES: [[f32; CLASSES]; 4] =
    [[0.5, 0.25, 0.25], [0.25, 0.0, 0.75], [0.25, 0.25, 0.5], [0.5, 0.0, 0.5]];

#[cortex_m_rt::entry]
fn main() -> ! {
    examples::finish(run())
}

fn run() -> Result<()> {
    let frames = View::new(FRAMES.as_flattened(), &[FRAMES.len(), CLASSES])?;
    let mut means = [0f32; CLASSES];
    reduction::mean(&frames, Dims::new([0], 2)?, &mut ViewMut::new(&mut means, &[CLASSES])?)?;
    defmt::info!("means over time: {}", means);

    let (mut scores, mut classes) = ([0f32; 2], [0i32; 2]);
    topk(
        &View::new(&means, &[CLASSES])?,
        2,
        0,
        Direction::Descending,
        &mut ViewMut::new(&mut scores, &[2])?,
        &mut ViewMut::new(&mut classes, &[2])?,
        &mut [0; topk_scratch_len(2)],
    )?;
    defmt::info!("best classes: {}, with {}", classes, scores);
    Ok(())
}

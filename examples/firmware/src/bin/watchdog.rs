//! A keyword spotter that runs longer than the watchdog's period, one instruction at a time.
//!
//! A tracer finds the longest instruction, which is all that the period has to allow for.

#![no_std]
#![no_main]

use examples::watchdog;
use rushlight::trace::{Event, Log, Tracer};
use rushlight::{Instance, Method, Result, Step};
use static_cell::ConstStaticCell;

rushlight::include_program!(kws);

static ARENA: ConstStaticCell<kws::Arena> = ConstStaticCell::new(kws::Arena::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    examples::finish(run())
}

fn run() -> Result<()> {
    let mut instance = Instance::new(kws::program()?, kws::OPERATORS, ARENA.take())?;
    let mut forward = instance.method("forward")?;

    watchdog::start(u32::MAX);
    listen(&mut forward)?.execute_traced(&mut Log::new(watchdog::ticks))?;
    let mut longest = Longest::default();
    listen(&mut forward)?.execute_traced(&mut longest)?;
    watchdog::start(longest.ticks + longest.ticks / 4);

    // Something more urgent comes up after two steps.
    listen(&mut forward)?;
    for _ in 0..2 {
        _ = forward.step()?;
        watchdog::feed();
    }
    defmt::info!("cancelled in instruction {}", forward.position());
    forward.cancel();

    listen(&mut forward)?;
    while forward.step()? == Step::More {
        watchdog::feed();
    }
    let scores = forward.outputs()?.get::<i8>(0)?;
    defmt::info!("stepped: {} bites, scores {}", watchdog::take_bites(), scores);

    let scores = listen(&mut forward)?.execute()?.get::<i8>(0)?;
    defmt::info!("in one go: {} bites, scores {}", watchdog::take_bites(), scores);
    Ok(())
}

/// Writes the input in place, as a microphone's driver would. Each execution consumes it.
fn listen<'f, 'm, 'a>(forward: &'f mut Method<'m, 'a>) -> Result<&'f mut Method<'m, 'a>> {
    for (at, feature) in forward.input_mut::<i8>(0)?.iter_mut().enumerate() {
        *feature = (at * 37) as i8;
    }
    Ok(forward)
}

#[derive(Default)]
struct Longest {
    start: u32,
    ticks: u32,
}

impl Tracer for Longest {
    fn before(&mut self, _: &Event<'_>) {
        self.start = watchdog::ticks();
    }

    fn after(&mut self, _: &Event<'_>) {
        self.ticks = self.ticks.max(watchdog::ticks().wrapping_sub(self.start));
    }
}

//! Replaces the model at run time with one that arrives as bytes. A bad one is refused, and the
//! old model runs on with its state.
//!
//! An update is a bundle, so it brings cases to prove itself on. That catches damaged weights,
//! which are well formed. It does not prove who sent it: a product checks a signature too.

#![no_std]
#![no_main]

use core::slice::Iter;

use embedded_alloc::LlffHeap;
use examples::radio::{MESSAGES, Message};
use rushlight::{AlignedVec, Bundle, Error, Instance, Isa, Loader, Program, Suite, Tolerance};

// The first model also fixes the operators that later ones may call.
rushlight::include_program!(average);

/// It holds the running model and the one on trial.
#[global_allocator]
static HEAP: LlffHeap = LlffHeap::empty();
const HEAP_SIZE: usize = 32 * 1024;

#[cortex_m_rt::entry]
fn main() -> ! {
    // SAFETY: this runs once, before anything allocates.
    unsafe {
        embedded_alloc::init!(HEAP, HEAP_SIZE);
    }
    examples::finish(run())
}

fn run() -> Result<(), Error> {
    let mut messages = MESSAGES.iter();
    let mut model = Model::new(average::BYTES)?;
    loop {
        let Some(next) = serve(&mut model.load()?, &mut messages)? else { return Ok(()) };
        model = next;
        defmt::info!("replaced; {} bytes of heap are in use", HEAP.used());
    }
}

/// Runs the model between messages, until one brings a good model or no more come.
fn serve(
    instance: &mut Instance<'_>,
    messages: &mut Iter<'_, Message>,
) -> Result<Option<Model>, Error> {
    loop {
        defmt::info!("8.0 gives {}", filter(instance, 8.0)?);
        let Some(message) = messages.next() else { return Ok(None) };
        match admit(message) {
            Ok(next) => return Ok(Some(next)),
            Err(Refusal(cause)) => defmt::warn!("{=str}: refused: {=str}", message.title, cause),
        }
    }
}

fn filter(instance: &mut Instance<'_>, sample: f32) -> Result<f32, Error> {
    let mut forward = instance.method("forward")?;
    forward.set_input(0, &[sample])?;
    Ok(forward.execute()?.get(0)?.first().copied().unwrap_or(f32::NAN))
}

struct Model {
    program: AlignedVec,
    arena: AlignedVec,
}

impl Model {
    /// Verifies a program, and takes from the heap exactly what it needs.
    fn new(bytes: &[u8]) -> Result<Self, Error> {
        let loader = Loader::new(Program::parse(bytes)?, average::OPERATORS);
        let arena = AlignedVec::zeroed(loader.requirements(Isa::NATIVE)?.total())?;
        Ok(Self { program: AlignedVec::copy_of(bytes)?, arena })
    }

    /// An instance with fresh state.
    fn load(&mut self) -> Result<Instance<'_>, Error> {
        Instance::new(Program::parse(&self.program)?, average::OPERATORS, &mut self.arena)
    }
}

struct Refusal(&'static str);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error.kind().message())
    }
}

/// Receives a bundle, and gives its model if that passes its cases and can filter a sample.
fn admit(message: &Message) -> Result<Model, Refusal> {
    let mut file = AlignedVec::zeroed(message.size())?;
    message.receive(&mut file);
    let bundle = Bundle::parse(&file)?;
    let mut model = Model::new(bundle.program())?;
    let suite = bundle.suites().next().ok_or(Refusal("it brings no cases"))??;
    pass_cases(&mut model.load()?, &suite)?;
    filter(&mut model.load()?, 0.0)?;
    Ok(model)
}

fn pass_cases(instance: &mut Instance<'_>, suite: &Suite<'_>) -> Result<(), Refusal> {
    let mut forward = instance.method("forward")?;
    for case in suite.cases() {
        let case = case?;
        for (index, input) in case.inputs().enumerate() {
            forward.set_value(index, input?)?;
        }
        let outputs = forward.execute()?;
        for (index, expected) in case.outputs().enumerate() {
            let compared = Tolerance::new(1e-4, 1e-5).compare(&expected?, &outputs.value(index)?);
            compared.map_err(|_| Refusal("it fails one of its cases"))?;
        }
    }
    Ok(())
}

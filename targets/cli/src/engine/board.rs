//! Runs models on an emulated board: one runner image and one QEMU for all of them, started again
//! only after a crash or a hang. A real chip has its flash written for each model.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use rushlight_compiler::selection::{Selection, chain_at};

use super::chip::{ChipLink, Server};
use super::emulator::EmulatorLink;
use super::interface::{Engine, Failure, Finished, Stepped, Watcher};
use super::placement::Placement;
use super::protocol::{
    BAND, BLOB_ALIGNMENT, CALL, CYCLE_COUNTER, ERROR, Elapsed, FINISHED, LOAD, STEPPED, SYSTICK,
    Sink, Source,
};
use super::wire::Wire;
use crate::board::image::{Image, Role};
use crate::board::{Board, qemu, runner};
use crate::cycles::Cost;
use crate::gdb::Gdb;
use crate::instruction::results;
use crate::model::{Model, port_bytes};
use crate::value::Owned;

/// Room that a value needs beside its elements: three aligned blobs, and its sizes.
const VALUE_OVERHEAD: usize = 6 * BLOB_ALIGNMENT;

pub struct BoardEngine {
    placement: Placement,
    /// The image with the operators of all the models.
    shared: Arc<Image>,
    running: Option<Running>,
    metered: bool,
    /// The way to the chip, if the board is one.
    server: Option<Server>,
}

struct Running {
    wire: Wire,
    image: Arc<Image>,
    model: Arc<Model>,
    arena_size: usize,
}

impl BoardEngine {
    pub fn new(placement: Placement, board: Board, selection: &Selection) -> Result<Self> {
        let server = match &placement.gdb {
            Some(address) => {
                let gdb = Gdb::connect(address)
                    .with_context(|| format!("no GDB server answers at {address}"))?;
                Some(Server::new(RefCell::new(gdb)))
            }
            None => qemu::check_installed(board).map(|()| None)?,
        };
        let shared = Arc::new(runner::get(board, selection)?);
        Ok(Self { placement, shared, running: None, metered: false, server })
    }

    pub fn metered(self) -> Self {
        Self { metered: true, ..self }
    }

    /// The shared image, or the model's own where the shared one leaves too little flash.
    fn image_for(&self, model: &Model) -> Result<Arc<Image>> {
        let board = self.shared.board;
        let inputs = if self.server.is_some() { 0 } else { room_for_calls(model) };
        let need = model.stored_len() + 3 * BLOB_ALIGNMENT + inputs;
        let fits = |image: &Image| board.check_flash(image.flash_size()?, need);
        if fits(&self.shared).is_ok() {
            return Ok(Arc::clone(&self.shared));
        }
        let image = Image::build(board, &Selection::of(&model.program()), &Role::Runner)?;
        fits(&image).map(|()| Arc::new(image))
    }

    /// Starts the runner, unless one is running, and queues the message that loads `model`.
    fn start(&mut self, image: &Arc<Image>, model: &Model, arena_size: usize) -> Result<Wire> {
        let blobs = [model.program_bytes(), model.data_bytes()];
        let mut wire = match (self.running.take(), &self.server) {
            (_, Some(server)) => {
                let room = room_for_calls(model);
                image.board.check_ram(arena_size + room).context("with a copy of its input")?;
                let mut wire = Wire::new(
                    ChipLink::start(server, image, model).context("the GDB server failed")?,
                );
                let words = [LOAD as usize, arena_size, blobs[0].len(), blobs[1].len(), room];
                words.into_iter().for_each(|word| wire.put_word(word as u32));
                return Ok(wire);
            }
            (Some(running), None) if Arc::ptr_eq(&running.image, image) => running.wire,
            _ => {
                let functions = ["rushlight_inference", "rushlight_step"];
                let meter = self.metered.then(|| image.meter(&functions));
                Wire::new(EmulatorLink::start(image, meter.transpose()?)?)
            }
        };
        wire.put_word(LOAD);
        wire.put_word(arena_size as u32);
        blobs.into_iter().for_each(|blob| wire.put_blob(blob));
        Ok(wire)
    }

    /// Takes the runner's reply to what has just been sent. If none comes, the runner is given up.
    fn finish(
        &mut self,
        mut running: Running,
        inputs: &[Owned],
        watcher: Option<(&str, Watcher<'_>)>,
    ) -> Result<Finished, Failure> {
        match running.receive(watcher) {
            Some(Reply::Finished { stack: 0, .. }) => {
                Err(running.image.board.out_of_stack(running.arena_size).into())
            }
            Some(Reply::Finished { stack, elapsed, outputs }) => {
                self.running = Some(running);
                let counter = match elapsed.counter {
                    CYCLE_COUNTER => Some("DWT"),
                    SYSTICK => Some("SysTick"),
                    _ => None,
                };
                Ok(Finished { outputs, stack: Some(stack), cost: counted(elapsed), counter })
            }
            Some(Reply::Error { cause, message }) => {
                self.running = Some(running);
                Err(self.placement.explain(message, cause.into(), inputs))
            }
            None if let Some(error) = running.wire.error.take() => Err(error.into()),
            None if Instant::now() >= running.wire.deadline => Err(self.placement.timed_out()),
            None => {
                let report = running.wire.link.crash_report(&running.image)?;
                let image = running.image.path.display();
                let stack = running.image.board.stack_size(running.arena_size);
                Err(Failure::Failed(format!(
                    "the board crashed, with {stack} bytes for its stack: {report} (in {image})"
                )))
            }
        }
    }
}

/// The room that the runner needs for a method's name and for its largest input on the way in.
fn room_for_calls(model: &Model) -> usize {
    let rooms = model.program().methods().map(|method| {
        let largest = method.inputs().map(|input| port_bytes(&input)).max().unwrap_or(0);
        method.name().len() + BLOB_ALIGNMENT + largest + VALUE_OVERHEAD
    });
    rooms.max().unwrap_or(0).next_multiple_of(BLOB_ALIGNMENT)
}

/// What a chip has counted, if anything.
fn counted(elapsed: Elapsed) -> Cost {
    Cost { cycles: (elapsed.counter != 0).then_some(elapsed.cycles), ..Cost::default() }
}

enum Reply {
    Finished { stack: u32, elapsed: Elapsed, outputs: Vec<Owned> },
    Error { cause: u32, message: String },
}

impl Running {
    fn receive(&mut self, mut watcher: Option<(&str, Watcher<'_>)>) -> Option<Reply> {
        let (wire, program) = (&mut self.wire, self.model.program());
        let owned = |value: rushlight::Value<'_>| Owned::from(value);
        loop {
            match wire.word()? {
                STEPPED => {
                    let (index, elapsed) = (wire.word()?, wire.elapsed()?);
                    let (method, watcher) = watcher.as_mut()?;
                    let method = &program.method(method).ok()?;
                    let written = chain_at(&program, method, index)
                        .map_or_else(|| results(method, index), |_| vec![BAND]);
                    wire.put_word(written.len() as u32);
                    written.iter().for_each(|&value| wire.put_word(value));
                    let results =
                        written.iter().map(|_| wire.value(owned)).collect::<Option<_>>()?;
                    watcher(Stepped {
                        on_gpu: false,
                        index,
                        results,
                        cost: wire.link.next_cost().unwrap_or(counted(elapsed)),
                    });
                }
                FINISHED => {
                    let (stack, elapsed) = (wire.word()?, wire.elapsed()?);
                    let outputs = (0..wire.word()?).map(|_| wire.value(owned));
                    return Some(Reply::Finished {
                        stack,
                        elapsed,
                        outputs: outputs.collect::<Option<_>>()?,
                    });
                }
                ERROR => {
                    let (cause, mut message) = (wire.word()?, String::new());
                    while let piece @ [_, ..] = &*wire.blob()? {
                        message += &String::from_utf8_lossy(piece);
                    }
                    return Some(Reply::Error { cause, message });
                }
                _ => return None,
            }
        }
    }
}

impl Engine for BoardEngine {
    fn load(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        let (arena_size, image) = (self.placement.admit(model)?, self.image_for(model)?);
        let mut wire = self.start(&image, model, arena_size)?;
        wire.deadline = self.placement.deadline();
        let running = Running { wire, image, model: Arc::clone(model), arena_size };
        match self.finish(running, &[], None) {
            Err(Failure::Failed(cause)) if self.running.is_some() => Err(Failure::Refused(cause)),
            result => result.map(drop),
        }
    }

    fn call(
        &mut self,
        method: &str,
        inputs: Vec<Owned>,
        watcher: Option<Watcher<'_>>,
    ) -> Result<Finished, Failure> {
        let mut running = self.running.take().expect("a model is loaded before it is called");
        let wire = &mut running.wire;
        wire.put_word(CALL);
        wire.put_blob(method.as_bytes());
        wire.put_word(self.placement.max_instructions);
        wire.put_word(watcher.is_some().into());
        wire.put_word(inputs.len() as u32);
        inputs.iter().for_each(|input| wire.put_value(&input.value()));
        let whole = watcher.is_none();
        let finished = self.finish(running, &inputs, watcher.map(|watcher| (method, watcher)));
        // A call that failed has a cost too, which must not pass for that of the next.
        let cost = self
            .running
            .as_ref()
            .filter(|_| whole)
            .and_then(|running| running.wire.link.next_cost());
        finished.map(|finished| Finished { cost: cost.unwrap_or(finished.cost), ..finished })
    }
}

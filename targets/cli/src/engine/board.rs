//! Runs models on an emulated board: one runner image and one QEMU for all of them, started again
//! only after a crash or a hang.

use std::fs;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rushlight_compiler::selection::{Selection, chain_at};

use super::protocol::{BAND, BLOB_ALIGNMENT, CALL, ERROR, FINISHED, LOAD, STEPPED, Sink, Source};
use super::wire::Wire;
use super::{Engine, Failure, Finished, Placement, Stepped, Watcher};
use crate::board::Board;
use crate::board::image::{Image, Role};
use crate::board::qemu::{self, Qemu};
use crate::cycles::Cost;
use crate::instruction::results;
use crate::model::{Model, port_bytes};
use crate::value::Owned;

/// Flash that a value needs beside its elements: three aligned blobs, and its sizes.
const VALUE_OVERHEAD: usize = 6 * BLOB_ALIGNMENT;

pub struct BoardEngine {
    placement: Placement,
    /// The image with the operators of all the models.
    shared: Arc<Image>,
    running: Option<Running>,
    metered: bool,
}

struct Running {
    qemu: Qemu,
    wire: Wire,
    image: Arc<Image>,
    model: Arc<Model>,
    arena_size: usize,
}

impl BoardEngine {
    pub fn new(placement: Placement, board: Board, selection: &Selection) -> Result<Self> {
        qemu::check_installed(board)?;
        let shared = Arc::new(Image::build(board, selection, &Role::Runner)?);
        Ok(Self { placement, shared, running: None, metered: false })
    }

    pub fn metered(self) -> Self {
        Self { metered: true, ..self }
    }

    /// The shared image, or the model's own where the shared one leaves too little flash.
    fn image_for(&self, model: &Model) -> Result<Arc<Image>> {
        let board = self.shared.board;
        let fits = |image: &Image| board.check_flash(image.flash_size()?, flash_need(model));
        if fits(&self.shared).is_ok() {
            return Ok(Arc::clone(&self.shared));
        }
        let image = Image::build(board, &Selection::of(&model.program()), &Role::Runner)?;
        fits(&image).map(|()| Arc::new(image))
    }

    /// Takes the runner's reply to what has just been sent. If none comes, QEMU is ended.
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
            Some(Reply::Finished { stack, outputs }) => {
                self.running = Some(running);
                Ok(Finished { outputs, stack: Some(stack), cost: Cost::default() })
            }
            Some(Reply::Error { cause, message }) => {
                self.running = Some(running);
                Err(self.placement.explain(message, cause.into(), inputs))
            }
            None if let Some(error) = &running.wire.file_error => Err(Failure::Refused(format!(
                "cannot use the temporary folder {}: {error}",
                running.qemu.folder().display()
            ))),
            None if Instant::now() >= running.wire.deadline => Err(self.placement.timed_out()),
            None => {
                let (log, mut report) = (fs::read(running.qemu.file("log")), Vec::new());
                running.image.copy_log(&*log.unwrap_or_default(), &mut report)?;
                report.extend(running.qemu.complaints().bytes());
                let report = String::from_utf8_lossy(&report).trim().replace('\n', "; ");
                let image = running.image.path.display();
                let stack = running.image.board.stack_size(running.arena_size);
                Err(Failure::Failed(format!(
                    "the board crashed, with {stack} bytes for its stack: {report} (in {image})"
                )))
            }
        }
    }
}

/// The flash that the runner needs for the model, and for its largest input on the way in.
fn flash_need(model: &Model) -> usize {
    let inputs = model.program().methods().flat_map(|method| method.inputs());
    let sizes = inputs.map(|input| port_bytes(&input));
    model.stored_len() + sizes.max().unwrap_or(0) + 2 * VALUE_OVERHEAD
}

enum Reply {
    Finished { stack: u32, outputs: Vec<Owned> },
    Error { cause: u32, message: String },
}

impl Running {
    fn receive(&mut self, mut watcher: Option<(&str, Watcher<'_>)>) -> Option<Reply> {
        let (wire, program) = (&mut self.wire, self.model.program());
        let owned = |value: rushlight::Value<'_>| Owned::from(value);
        loop {
            match wire.word()? {
                STEPPED => {
                    let (index, (method, watcher)) = (wire.word()?, watcher.as_mut()?);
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
                        cost: self.qemu.next_cost().unwrap_or_default(),
                    });
                }
                FINISHED => {
                    let stack = wire.word()?;
                    let outputs = (0..wire.word()?).map(|_| wire.value(owned));
                    return Some(Reply::Finished {
                        stack,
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
        let (qemu, mut wire) = match self.running.take() {
            Some(running) if Arc::ptr_eq(&running.image, &image) => (running.qemu, running.wire),
            _ => {
                let functions = ["rushlight_inference", "rushlight_step"];
                let meter = self.metered.then(|| image.meter(&functions));
                let (qemu, input, output) = Qemu::start(&image, meter.transpose()?)?;
                let wire = Wire::new(input, output, qemu.folder());
                (qemu, wire)
            }
        };
        wire.deadline = self.placement.deadline();
        wire.put_word(LOAD);
        wire.put_word(arena_size as u32);
        wire.put_blob(model.program_bytes());
        wire.put_blob(model.data_bytes());
        let running = Running { qemu, wire, image, model: Arc::clone(model), arena_size };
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
        let cost =
            self.running.as_ref().filter(|_| whole).and_then(|running| running.qemu.next_cost());
        Ok(Finished { cost: cost.unwrap_or_default(), ..finished? })
    }
}

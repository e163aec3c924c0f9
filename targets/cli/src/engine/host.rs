//! Runs a model on a thread of this process, so that the command can stop waiting for it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::thread;
use std::time::Instant;

use rushlight::{Instance, Loader, Program, Step, ops};
use rushlight_compiler::AlignedBytes;

use super::{Cause, Engine, Failure, Finished, Placement, Stepped, Watcher};
use crate::cycles::Cost;
use crate::model::{Model, results};
use crate::value::Owned;

struct Call {
    method: String,
    inputs: Vec<Owned>,
    watched: bool,
}

enum Reply {
    Stepped(Stepped),
    Finished(Result<Vec<Owned>, Failure>),
}

/// The thread that holds an instance. It ends when these are dropped and its call is over.
struct Worker {
    calls: Sender<Call>,
    replies: Receiver<Reply>,
    deadline: Instant,
}

pub struct HostEngine {
    placement: Placement,
    worker: Option<Worker>,
}

impl HostEngine {
    pub fn new(placement: Placement) -> Self {
        Self { placement, worker: None }
    }

    fn wait(
        &self,
        worker: &Worker,
        mut watcher: Option<Watcher<'_>>,
    ) -> Result<Vec<Owned>, Failure> {
        loop {
            let left = worker.deadline.checked_duration_since(Instant::now());
            let left = left.ok_or_else(|| self.placement.timed_out())?;
            match worker.replies.recv_timeout(left) {
                Ok(Reply::Stepped(step)) => {
                    if let Some(watcher) = &mut watcher {
                        watcher(step);
                    }
                }
                Ok(Reply::Finished(result)) => return result,
                Err(RecvTimeoutError::Timeout) => return Err(self.placement.timed_out()),
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::Panicked),
            }
        }
    }
}

impl Engine for HostEngine {
    fn load(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        self.worker = None;
        let (placement, model) = (self.placement, Arc::clone(model));
        let size = placement.admit(&model)?;
        let ((calls, requests), (sender, replies)) = (channel(), sync_channel(1));
        thread::spawn(move || serve(placement, &model, size, &requests, &sender));
        let worker = Worker { calls, replies, deadline: placement.deadline() };
        self.wait(&worker, None)?;
        self.worker = Some(worker);
        Ok(())
    }

    fn call(
        &mut self,
        method: &str,
        inputs: Vec<Owned>,
        watcher: Option<Watcher<'_>>,
    ) -> Result<Finished, Failure> {
        let worker = self.worker.as_ref().expect("a model is loaded before it is called");
        let call = Call { method: method.to_owned(), inputs, watched: watcher.is_some() };
        worker.calls.send(call).map_err(|_| Failure::Panicked)?;
        Ok(Finished { outputs: self.wait(worker, watcher)?, ..Finished::default() })
    }
}

/// Loads the model, then answers calls. A reply that nobody waits for is dropped.
fn serve(
    placement: Placement,
    model: &Model,
    arena_size: usize,
    calls: &Receiver<Call>,
    replies: &SyncSender<Reply>,
) {
    let finish = |result| _ = replies.send(Reply::Finished(result));
    let (program, mut arena) = (model.program(), AlignedBytes::zeroed(arena_size));
    let mut instance = match Loader::new(program, ops::all()).load(&mut arena) {
        Ok(instance) => instance,
        Err(error) => return finish(Err(Failure::Refused(error.describe(&program).to_string()))),
    };
    finish(Ok(Vec::new()));
    for call in calls {
        let outputs = execute(&mut instance, &program, &call, placement.max_instructions, replies);
        finish(outputs.map_err(|error| {
            placement.explain(error.describe(&program).to_string(), Cause::of(&error), &call.inputs)
        }));
    }
}

fn execute(
    instance: &mut Instance<'_>,
    program: &Program<'_>,
    call: &Call,
    budget: u32,
    replies: &SyncSender<Reply>,
) -> rushlight::Result<Vec<Owned>> {
    let info = program.method(&call.method)?;
    let mut method = instance.method(&call.method)?;
    method.set_budget(budget);
    for (index, input) in call.inputs.iter().enumerate() {
        method.set_value(index, input.value())?;
    }
    let outputs = if call.watched {
        let mut step = Step::More;
        while step != Step::Done {
            let (index, start) = (method.position(), Instant::now());
            step = method.step()?;
            let cost =
                Cost { nanoseconds: Some(start.elapsed().as_nanos() as u64), ..Cost::default() };
            let written = results(&info, index).into_iter();
            let values = written.map(|value| method.value(value).map_or(Owned::None, Owned::from));
            _ = replies.send(Reply::Stepped(Stepped { index, results: values.collect(), cost }));
        }
        method.outputs()?
    } else {
        method.execute()?
    };
    (0..outputs.len()).map(|index| outputs.value(index).map(Owned::from)).collect()
}

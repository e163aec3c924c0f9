//! Runs a model on a thread of this process, so that the command can stop waiting for it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::mpsc::{
    Receiver, RecvTimeoutError, Sender, SyncSender, TryRecvError, channel, sync_channel,
};
use std::thread;
use std::time::Instant;

use anyhow::Context;
use rushlight::trace::{Event, Tracer};
use rushlight::{Instance, Loader, Step, ops};
use rushlight_compiler::AlignedBytes;

use super::gpu::GpuUse;
use super::gpu::device::Device;
use super::interface::{Engine, Failure, Finished, Stepped, Watcher};
use super::placement::Placement;
use super::protocol::Cause;
use crate::cycles::Cost;
use crate::model::Model;
use crate::value::Owned;

struct Call {
    method: String,
    inputs: Vec<Owned>,
    watched: bool,
}

enum Reply {
    Stepped(Stepped),
    Finished(Result<Vec<Owned>, Failure>, Option<GpuUse>),
}

/// The thread that holds an instance. It ends when these are dropped and its instruction is over.
struct Worker {
    calls: Sender<Call>,
    replies: Receiver<Reply>,
    deadline: Instant,
}

pub struct HostEngine {
    placement: Placement,
    device: Option<Device>,
    gpu_use: RefCell<Option<GpuUse>>,
    worker: Option<Worker>,
}

impl HostEngine {
    pub fn new(placement: Placement) -> anyhow::Result<Self> {
        let device = placement.gpu.wanted.then(|| Device::open(placement.gpu)).transpose()?;
        Ok(Self { placement, device, gpu_use: RefCell::default(), worker: None })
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
                Ok(Reply::Finished(result, gpu_use)) => {
                    self.gpu_use.replace(gpu_use);
                    return result;
                }
                Err(RecvTimeoutError::Timeout) => return Err(self.placement.timed_out()),
                Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
            }
        }
    }
}

impl Engine for HostEngine {
    fn load(&mut self, model: &Arc<Model>) -> Result<(), Failure> {
        self.worker = None;
        let (placement, device, model) =
            (self.placement.clone(), self.device.clone(), Arc::clone(model));
        let size = placement.admit(&model)?;
        let ((calls, requests), (sender, replies)) = (channel(), sync_channel(1));
        thread::Builder::new()
            .spawn(move || serve(&placement, device, &model, size, &requests, &sender))
            .context("the host has no memory left for a thread")?;
        let worker = Worker { calls, replies, deadline: self.placement.deadline() };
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
        worker.calls.send(call).map_err(|_| panicked())?;
        Ok(Finished { outputs: self.wait(worker, watcher)?, ..Finished::default() })
    }

    fn take_gpu_use(&mut self) -> Option<GpuUse> {
        self.gpu_use.take()
    }
}

fn panicked() -> Failure {
    Failure::Failed("the runtime panicked, which is a bug in it".to_owned())
}

/// Loads the model, then answers calls. A reply that nobody waits for is dropped.
fn serve(
    placement: &Placement,
    device: Option<Device>,
    model: &Model,
    arena_size: usize,
    calls: &Receiver<Call>,
    replies: &SyncSender<Reply>,
) {
    let finish = |result, gpu_use| _ = replies.send(Reply::Finished(result, gpu_use));
    let (program, mut arena) = (model.program(), AlignedBytes::zeroed(arena_size));
    let describe = |error: &rushlight::Error| {
        let fault = device.as_ref().and_then(|device| device.fault(error.kind()));
        format!(
            "{}{}",
            error.describe(&program),
            fault.map_or_else(String::new, |it| format!(": {it}"))
        )
    };
    let loaded = Loader::new(program, ops::all()).load(&mut arena).and_then(|mut instance| {
        device.iter().try_for_each(|device| device.attach(&mut instance)).map(|()| instance)
    });
    let mut instance = match loaded {
        Ok(instance) => instance,
        Err(error) => return finish(Err(Failure::Refused(describe(&error))), None),
    };
    finish(Ok(Vec::new()), None);
    for call in calls {
        let outputs = execute(&mut instance, &call, placement.max_instructions, calls, replies)
            .map_err(|error| placement.explain(describe(&error), Cause::of(&error), &call.inputs));
        finish(outputs, device.as_ref().map(|device| device.usage(&instance)));
    }
}

fn execute(
    instance: &mut Instance<'_>,
    call: &Call,
    budget: u32,
    calls: &Receiver<Call>,
    replies: &SyncSender<Reply>,
) -> rushlight::Result<Vec<Owned>> {
    let mut method = instance.method(&call.method)?;
    method.set_budget(budget);
    for (index, input) in call.inputs.iter().enumerate() {
        method.set_value(index, input.value())?;
    }
    let outputs = if call.watched {
        method.execute_traced(&mut Reporter { replies, start: Instant::now() })?
    } else {
        // No call comes during another, so the channel tells only whether anybody still waits.
        while method.step()? == Step::More && matches!(calls.try_recv(), Err(TryRecvError::Empty)) {
        }
        method.outputs()?
    };
    (0..outputs.len()).map(|index| outputs.value(index).map(Owned::from)).collect()
}

/// Sends each instruction's time and results.
struct Reporter<'a> {
    replies: &'a SyncSender<Reply>,
    start: Instant,
}

impl Tracer for Reporter<'_> {
    fn before(&mut self, _: &Event<'_>) {
        self.start = Instant::now();
    }

    fn after(&mut self, event: &Event<'_>) {
        let nanoseconds = Some(self.start.elapsed().as_nanos() as u64);
        _ = self.replies.send(Reply::Stepped(Stepped {
            index: event.index(),
            results: event.results().map(Owned::from).collect(),
            cost: Cost { nanoseconds, ..Cost::default() },
            on_gpu: Device::ran(event),
        }));
    }
}

//! What every engine does, and what it answers.

use std::fmt;
use std::sync::Arc;

use super::gpu::GpuUse;
use crate::cycles::Cost;
use crate::model::Model;
use crate::value::Owned;

/// An instruction that has run, or one step of it if it is a chain.
pub struct Stepped {
    pub index: u32,
    /// The values that [`results`](crate::instruction::results) names, or the rows of a step.
    pub results: Vec<Owned>,
    /// The host's time, or what a metered board counted.
    pub cost: Cost,
    pub on_gpu: bool,
}

pub type Watcher<'a> = &'a mut dyn FnMut(Stepped);

pub trait Engine {
    /// Makes a fresh instance of `model`, and starts its time limit.
    fn load(&mut self, model: &Arc<Model>) -> Result<(), Failure>;

    /// Executes a method of that instance; with a `watcher`, one instruction at a time.
    fn call(
        &mut self,
        method: &str,
        inputs: Vec<Owned>,
        watcher: Option<Watcher<'_>>,
    ) -> Result<Finished, Failure>;

    /// Under `--gpu`, what that instance had asked of the device when its last call ended.
    fn take_gpu_use(&mut self) -> Option<GpuUse> {
        None
    }
}

/// An execution that has ended.
#[derive(Default)]
pub struct Finished {
    pub outputs: Vec<Owned>,
    /// What a metered board counted, if there was no watcher.
    pub cost: Cost,
    /// On a board, the most bytes of stack in use since the model was loaded.
    pub stack: Option<u32>,
    /// On a chip, the name of what has counted the cycles.
    pub counter: Option<&'static str>,
}

/// Why an engine gave no outputs.
#[derive(Debug)]
pub enum Failure {
    /// The model was not loaded, or went over a limit.
    Refused(String),
    /// The execution ended in an error, or the runtime crashed.
    Failed(String),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(cause) | Self::Failed(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for Failure {}

//! Starts the engine that a placement asks for.

use anyhow::Result;
use rushlight_compiler::selection::Selection;

use super::board::BoardEngine;
use super::host::HostEngine;
use super::interface::Engine;
use super::placement::Placement;

impl Placement {
    /// An engine for models that need no more than `selection`.
    pub fn engine(&self, selection: Selection) -> Result<Box<dyn Engine>> {
        Ok(match self.device()? {
            Some(board) => Box::new(BoardEngine::new(self.clone(), board, &selection)?),
            None => Box::new(HostEngine::new(self.clone())?),
        })
    }

    /// As [`engine`](Self::engine), but a board counts instructions, and so runs far slower.
    pub fn metered_engine(&self, selection: Selection) -> Result<Box<dyn Engine>> {
        match self.device()? {
            Some(board) => {
                Ok(Box::new(BoardEngine::new(self.clone(), board, &selection)?.metered()))
            }
            None => self.engine(selection),
        }
    }
}

//! Runs ExecuTorch programs.
#![no_std]

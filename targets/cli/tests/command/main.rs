//! Tests of the `rushlight` command as a user runs it. Those on boards need `scripts/setup`.

mod boards;
mod chips;
mod compiled;
mod cores;
mod endings;
mod files;
mod folder;
mod inputs;
mod inspect;
mod library;
mod measure;
mod optimize;
mod popular;
mod profile;
mod projects;
mod repair;
mod run;
mod servers;
mod tflite;
mod verify;
mod xtensa;

//! Starts QEMU, and stops it whatever happens.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::Board;
use super::image::Image;
use crate::cycles::{Cost, Meter, QEMU_ARGUMENTS};
use crate::output::printable;

/// The meter is at most a pipe's length behind QEMU; after this long, it has missed the call.
const METER_LAG: Duration = Duration::from_secs(10);

/// The emulator's program and arguments, up to the path of the image.
fn command_line(board: Board) -> Vec<&'static str> {
    let program: &[_] = match board.is_arm() {
        true => &["qemu-system-arm"],
        false => &["qemu-system-riscv32", "-bios", "none"],
    };
    let devices = ["-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"];
    let semihosting = ["-semihosting-config", "enable=on,target=native", "-kernel"];
    [program, &["-M", board.machine], &devices, &semihosting].concat()
}

/// Checks that the board's emulator is installed, before any time goes into a build.
pub fn check_installed(board: Board) -> Result<()> {
    let program = command_line(board)[0];
    let package = if board.is_arm() { "qemu-system-arm" } else { "qemu-system-misc" };
    let listing = match Command::new(program).args(["-M", "help"]).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "board {board} runs in QEMU, and {program} is not on the PATH: install it with \
             `apt install {package}` or `brew install qemu`"
        ),
        result => result.with_context(|| format!("cannot start {program}"))?,
    };
    // QEMU's own failure to start has the same exit status as firmware whose check fails.
    let (machine, complaint) = (board.machine, String::from_utf8_lossy(&listing.stderr));
    ensure!(listing.status.success(), "{program} does not start: {}", complaint.trim());
    ensure!(
        String::from_utf8_lossy(&listing.stdout).split_whitespace().any(|word| word == machine),
        "board {board} is QEMU's machine {machine}, which this {program} lacks: install a later one"
    );
    Ok(())
}

/// Runs `image` to its end in the current folder, and hands its standard output to `follow`.
pub fn run(image: &Image, follow: impl FnOnce(ChildStdout) -> Result<()>) -> Result<ExitStatus> {
    // An instruction takes a nanosecond of the board's time, so that its timers are repeatable.
    let mut command = command(image);
    command.args(["-icount", "shift=0,sleep=off"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = Process::spawn(&mut command)?;
    let pipes = process.0.stdout.take().zip(process.0.stderr.take());
    let (output, errors) = pipes.context("QEMU has no standard streams")?;
    let forward = thread::spawn(|| {
        let lines = BufReader::new(errors).split(b'\n').map_while(Result::ok);
        let lines = lines.map(|line| String::from_utf8_lossy(&line).trim_end().to_owned());
        lines.filter(|line| !is_warning(line)).for_each(|line| eprintln!("{}", printable(&line)));
    });
    follow(output)?;
    _ = forward.join();
    Ok(process.0.wait()?)
}

fn command(image: &Image) -> Command {
    let line = command_line(image.board);
    let mut command = Command::new(line[0]);
    command.args(&line[1..]).arg(&image.path);
    command
}

/// QEMU warns of each of the board's devices that is not connected.
fn is_warning(line: &str) -> bool {
    line.starts_with("qemu-system") && line.contains("warning:")
}

/// Dropping it ends the process.
struct Process(Child);

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        child.map(Self).with_context(|| format!("cannot start {}", command.get_program().display()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process has already gone.
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A running emulator, in a folder of its own. Dropping it ends the process.
pub struct Qemu {
    _process: Process,
    folder: TempDir,
    costs: Receiver<Cost>,
}

impl Qemu {
    /// Starts `image`, and returns the firmware's standard input and output as well.
    pub fn start(image: &Image, meter: Option<Meter>) -> Result<(Self, ChildStdin, ChildStdout)> {
        let folder = TempDir::new().context("cannot create a temporary folder")?;
        let mut command = command(image);
        command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        match meter {
            Some(_) => command.args(QEMU_ARGUMENTS).stderr(Stdio::piped()),
            None => command.stderr(File::create(folder.path().join("stderr"))?),
        };
        let mut process = Process::spawn(&mut command)?;
        let child = &mut process.0;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (input, output) = pipes.context("QEMU has no standard streams")?;
        let (sender, costs) = channel();
        if let Some((meter, log)) = meter.zip(child.stderr.take()) {
            let log = BufReader::with_capacity(1 << 16, log);
            thread::spawn(move || meter.follow(log, |cost| _ = sender.send(cost)));
        }
        Ok((Self { _process: process, folder, costs }, input, output))
    }

    /// The cost of the next call that the meter watches, once that has returned.
    pub fn next_cost(&self) -> Option<Cost> {
        self.costs.recv_timeout(METER_LAG).ok()
    }

    /// The path of a file that the firmware opens as `name`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What QEMU itself has complained of.
    pub fn complaints(&self) -> String {
        let text = fs::read_to_string(self.file("stderr")).unwrap_or_default();
        text.split_inclusive('\n').filter(|line| !is_warning(line)).take(3).collect()
    }
}

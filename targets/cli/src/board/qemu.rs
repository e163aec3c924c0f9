//! Starts QEMU, and stops it whatever happens.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::image::Image;
use super::plugin::escaped;
use super::{Architecture, Board, plugin};
use crate::cleanup::{PrivateFolder, Process};
use crate::cycles::{Cost, Meter};
use crate::output::printable;

/// The plugin reports a call as it returns. After this long, it has missed the call.
const METER_LAG: Duration = Duration::from_secs(10);

/// The emulator's program and arguments, but for the image.
fn command_line(board: Board) -> Vec<&'static str> {
    let program: &[_] = match board.architecture() {
        Architecture::Arm => &["qemu-system-arm"],
        Architecture::RiscV => &["qemu-system-riscv32", "-bios", "none"],
        Architecture::Xtensa => &["qemu-system-xtensa"],
    };
    let devices = ["-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"];
    let semihosting = ["-semihosting-config", "enable=on,target=native"];
    [program, &["-M", board.machine], board.options, &devices, &semihosting].concat()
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
pub fn run(image: &Image, follow: impl FnOnce(&mut dyn Read) -> Result<()>) -> Result<ExitStatus> {
    // An instruction takes a nanosecond of the board's time, so that its timers are repeatable.
    let mut command = command(image);
    command.args(["-icount", "shift=0,sleep=off"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = spawn(&mut command)?;
    let pipes = process.stdout.take().zip(process.stderr.take());
    let (mut output, errors) = pipes.context("QEMU has no standard streams")?;
    let forward = thread::spawn(|| {
        let lines = BufReader::new(errors).split(b'\n').map_while(Result::ok);
        let lines = lines.map(|line| String::from_utf8_lossy(&line).trim_end().to_owned());
        lines.filter(|line| !is_warning(line)).for_each(|line| eprintln!("{}", printable(&line)));
    });
    match cfg!(windows) {
        true => follow(&mut FromTextMode(BufReader::new(output)))?,
        false => follow(&mut output)?,
    }
    _ = forward.join();
    Ok(process.status()?)
}

fn command(image: &Image) -> Command {
    let line = command_line(image.board);
    let mut command = Command::new(line[0]);
    command.args(&line[1..]);
    if image.board.architecture() == Architecture::Xtensa {
        // With `-kernel`, this machine would start at the core's reset vector.
        let file = escaped(&image.path);
        command.args(["-device", &format!("loader,cpu-num=0,file={file}")]);
    } else {
        command.arg("-kernel").arg(&image.path);
    }
    command
}

/// QEMU warns of each of the board's devices that is not connected.
fn is_warning(line: &str) -> bool {
    line.starts_with("qemu-system") && line.contains("warning:")
}

fn spawn(command: &mut Command) -> Result<Process> {
    Process::spawn(command)
        .with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// Takes back the carriage return that a stream in text mode puts before each line feed. QEMU's
/// standard output is one on Windows, and a `defmt` log is binary.
struct FromTextMode<R>(R);

impl<R: BufRead> Read for FromTextMode<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(first) = buffer.get_mut(..1) else { return Ok(0) };
        let len = self.0.read(first)?;
        if first[..len] == *b"\r" && self.0.fill_buf()?.starts_with(b"\n") {
            return self.0.read(first);
        }
        Ok(len)
    }
}

/// A running emulator, in a folder of its own. Dropping it ends the process.
pub struct Qemu {
    _process: Process,
    folder: PrivateFolder,
    costs: Receiver<Cost>,
}

impl Qemu {
    /// Starts `image`, and returns the firmware's standard input and output as well.
    pub fn start(image: &Image, meter: Option<Meter>) -> Result<(Self, ChildStdin, ChildStdout)> {
        let folder = PrivateFolder::temporary().context("cannot create a temporary folder")?;
        let mut command = command(image);
        command.current_dir(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Firmware for Xtensa can open only a file that exists.
        File::create(folder.path().join("log"))?;
        let mut complaints = File::create(folder.path().join("stderr"))?;
        match &meter {
            Some(meter) => {
                let plugin = plugin::option(command_line(image.board)[0], meter)?;
                command.args(["-plugin", &plugin]).stderr(Stdio::piped())
            }
            None => command.stderr(complaints.try_clone()?),
        };
        let mut process = spawn(&mut command)?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (input, output) = pipes.context("QEMU has no standard streams")?;
        let (sender, costs) = channel();
        if let Some((meter, errors)) = meter.zip(process.stderr.take()) {
            thread::spawn(move || {
                for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                    let line = String::from_utf8_lossy(&line);
                    match meter.parse(&line) {
                        Some(cost) => _ = sender.send(cost),
                        None => _ = writeln!(complaints, "{line}"),
                    }
                }
            });
        }
        Ok((Self { _process: process, folder, costs }, input, output))
    }

    /// The cost of the next call that the meter watches, once that has returned.
    pub fn next_cost(&self) -> Option<Cost> {
        self.costs.recv_timeout(METER_LAG).ok()
    }

    /// Where the firmware's files lie.
    pub fn folder(&self) -> &Path {
        self.folder.path()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_mode_is_undone_wherever_a_read_ends() {
        let (written, seen) = (b"\n\r\n\r\r\x1a\n\n\r", b"\r\n\r\r\n\r\r\x1a\r\n\r\n\r");
        for capacity in 1..=seen.len() {
            let mut read = Vec::new();
            let stream = BufReader::with_capacity(capacity, &seen[..]);
            FromTextMode(stream).read_to_end(&mut read).unwrap();
            assert_eq!(read, written);
        }
    }
}

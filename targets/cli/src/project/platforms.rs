//! Each platform's dependencies, flags and tool for flashing.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::frame::Frame;
use super::template::{Fields, fill, template};
use crate::board::Architecture;
use crate::board::chip::Platform;

const CORTEX_M: &str = "cortex-m-rt = { version = \"0.7.5\", features = [\"set-vtor\"] }\n";
const ATOMICS: &str = "# This core has no atomic swap, which `static_cell` needs.\n\
    portable-atomic = { version = \"1\", features = [\"critical-section\"] }\n";

impl Frame<'_> {
    /// The fields that depend on the platform, for a model that needs so much `stack`.
    pub(super) fn platform_fields(&self, stack: usize) -> Result<Fields> {
        Ok(match self.platform() {
            Platform::Bare => self.bare_fields()?,
            Platform::Rp2040 | Platform::Rp2350 => self.pico_fields(),
            Platform::Esp => self.esp_fields(stack),
        })
    }

    fn bare_fields(&self) -> Result<Fields> {
        let board = self.board;
        let mut dependencies = "defmt = \"1\"\n".to_owned();
        if board.is_arm() {
            dependencies +=
                "cortex-m = { version = \"0.7\", features = [\"critical-section-single-core\"] }\n";
            dependencies += CORTEX_M;
        } else {
            dependencies += "riscv = { version = \"0.16\", features = [\"critical-section-single-hart\"] }\n\
                riscv-rt = { version = \"0.18\", features = [\"single-hart\"] }\n";
        }
        if board.target.starts_with("thumbv6m") {
            dependencies += ATOMICS;
        }
        let (runner, log, next_steps) = match board.chip {
            None => (
                json!([this_command()?, "emulate", "--board", board.name]),
                "defmt-semihosting = \"0.4\"",
                template!("bare/emulated.md"),
            ),
            Some(chip) => (
                json!(["probe-rs", "run", "--chip", chip]),
                "defmt-rtt = \"1\"",
                template!("bare/chip.md"),
            ),
        };
        dependencies += &format!(
            "\n# They carry the log and the exit status to `cargo run`.\n{log}\nsemihosting = \"0.1\"\n"
        );
        Ok(vec![
            ("dependencies", dependencies),
            ("features", ", features = [\"defmt\"]".into()),
            ("runner", list(runner)),
            ("rustflags", list(json!([board.cpu_flags(), board.link_flags(&[])].concat()))),
            ("environment", "DEFMT_LOG = \"info\"\n".into()),
            // probe-rs shows each message's source line, and none of this goes to the chip.
            ("debug", board.chip.is_some().to_string()),
            ("ending", template!("bare/ending.rs.in").into()),
            ("next_steps", next_steps.into()),
        ])
    }

    fn pico_fields(&self) -> Fields {
        let names = ["hal_crate", "probe_name", "boot", "timer", "new_timer", "usb"];
        let (hal, parts) = match self.platform() {
            Platform::Rp2040 => (
                "# The ROM's quicker floats have neither NaN nor subnormal numbers, so they are turned off.\n\
                 rp2040-hal = { version = \"0.12\", features = [\"critical-section-impl\", \"disable-intrinsics\", \"rt\"] }\n\
                 rp2040-boot2 = \"0.3\"\n".to_owned() + ATOMICS,
                [
                    "rp2040-hal",
                    "RP2040",
                    "/// It suits the Pico's flash. `BOOT_LOADER_GENERIC_03H` is slower, and suits any.\n\
                     #[unsafe(link_section = \".boot2\")]\n#[used]\n\
                     static BOOT: [u8; 256] = rp2040_boot2::BOOT_LOADER_W25Q080;\n",
                    "hal::Timer",
                    "hal::Timer::new(chip.TIMER",
                    "chip.USBCTRL_REGS, chip.USBCTRL_DPRAM",
                ],
            ),
            _ => (
                "rp235x-hal = { version = \"0.4\", features = [\"critical-section-impl\", \"rt\"] }\n".into(),
                [
                    "rp235x-hal",
                    "RP235x",
                    "#[unsafe(link_section = \".start_block\")]\n#[used]\n\
                     static BOOT: hal::block::ImageDef = hal::block::ImageDef::secure_exe();\n",
                    "hal::Timer<hal::timer::CopyableTimer0>",
                    "hal::Timer::new_timer0(chip.TIMER0",
                    "chip.USB, chip.USB_DPRAM",
                ],
            ),
        };
        let mut fields = Fields::from_iter(names.into_iter().zip(parts.map(String::from)));
        let usb = "critical-section = \"1\"\nusb-device = \"0.3\"\nusbd-serial = \"0.2\"\n";
        // Without `--nmagic`, the file's own header would be loaded below the flash.
        let links = ["-Clink-arg=--nmagic", "-Clink-arg=-Tlink.x"].map(String::from);
        fields.extend([
            ("hal", parts[0].replace('-', "_")),
            ("dependencies", format!("cortex-m = \"0.7\"\n{CORTEX_M}{hal}{usb}")),
            ("features", String::new()),
            ("runner", list(json!(["picotool", "load", "--verify", "--execute", "-t", "elf"]))),
            ("rustflags", list(json!([&self.board.cpu_flags(), &links[..]].concat()))),
            ("environment", String::new()),
            ("debug", "false".into()),
        ]);
        fields.push(("next_steps", fill(template!("pico/next.md"), &fields)));
        fields
    }

    fn esp_fields(&self, stack: usize) -> Fields {
        let chip = self.board.chip.unwrap_or_default().replace('-', "").to_lowercase();
        let dependencies = format!(
            "esp-hal = {{ version = \"~1.2\", features = [\"{chip}\"] }}\n\
             esp-backtrace = {{ version = \"0.20\", features = [\"{chip}\", \"panic-handler\", \"println\"] }}\n\
             esp-bootloader-esp-idf = {{ version = \"0.6\", features = [\"{chip}\"] }}\n\
             esp-println = {{ version = \"0.18\", features = [\"{chip}\"] }}\n"
        );
        let stack = stack + self.own_stack();
        let mut environment = format!("ESP_HAL_CONFIG_ENSURE_MAIN_STACK_MINIMUM = \"{stack}\"\n");
        let flag = if self.board.architecture() == Architecture::Xtensa {
            environment += "\n[unstable]\nbuild-std = [\"core\"]\n";
            "-Clink-arg=-nostartfiles"
        } else {
            // A panic's backtrace follows them.
            "-Cforce-frame-pointers"
        };
        vec![
            ("dependencies", dependencies),
            ("features", String::new()),
            ("runner", list(json!(["espflash", "flash", "--monitor", "--chip", chip]))),
            ("rustflags", list(json!([flag, "-Clink-arg=-Tlinkall.x"]))),
            ("environment", environment),
            // espflash names the lines of a backtrace with it.
            ("debug", "true".into()),
            ("next_steps", template!("esp/next.md").into()),
        ]
    }
}

/// An array of strings in TOML.
fn list(items: serde_json::Value) -> String {
    items.to_string().replace("\",\"", "\", \"")
}

/// This command's bare name if that is how it was started, and otherwise its full path.
fn this_command() -> std::io::Result<String> {
    let name = PathBuf::from(env::args_os().next().unwrap_or_default());
    let path = if name.components().count() == 1 { name } else { env::current_exe()? };
    Ok(path.to_string_lossy().into_owned())
}

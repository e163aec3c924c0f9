//! `--gpu`: its flags, the device, and the account of what ran there.

use std::fmt;

use clap::Args;
use serde::Serialize;

use crate::output::{counted, grouped};

#[derive(Args, Clone, Copy)]
pub struct GpuFlags {
    /// Run on the host's GPU what it has operators for, and the rest on the CPU
    #[arg(long = "gpu", id = "gpu", conflicts_with = "board")]
    pub wanted: bool,
    /// Delegate each run of instructions with this many elements [default: by measured times, or 0 in verify]
    #[arg(long = "gpu-threshold", value_name = "N", requires = "gpu")]
    pub threshold: Option<usize>,
}

/// What a model has asked of the GPU since it was loaded.
#[derive(Clone, Default, Serialize)]
pub struct GpuUse {
    pub adapter: String,
    pub delegated: u64,
    pub on_cpu: u64,
    pub uploaded_bytes: u64,
    pub downloaded_bytes: u64,
}

impl GpuUse {
    /// How many of the instructions ran there, in words.
    pub fn share(&self) -> String {
        let all = counted((self.delegated + self.on_cpu) as usize, "instruction");
        format!("{} of {all} on the GPU", self.delegated)
    }
}

impl fmt::Display for GpuUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [up, down] = [self.uploaded_bytes, self.downloaded_bytes].map(grouped);
        write!(f, "{}: {}, {up} bytes sent and {down} read back", self.adapter, self.share())
    }
}

#[cfg(feature = "gpu")]
pub mod device {
    use std::sync::OnceLock;

    use anyhow::{Context, Result};
    use rushlight::delegate::Gpu;
    use rushlight::trace::Event;
    use rushlight::{ErrorKind, Instance};

    use super::{GpuFlags, GpuUse};

    #[derive(Clone)]
    pub struct Device(Gpu);

    impl Device {
        pub fn open(flags: GpuFlags) -> Result<Self> {
            // It is never dropped, so that no worker is closing the driver while the process exits.
            static GPU: OnceLock<rushlight::Result<Gpu>> = OnceLock::new();
            let gpu = GPU.get_or_init(Gpu::new).clone().context("cannot use --gpu")?;
            Ok(Self(flags.threshold.into_iter().fold(gpu, Gpu::with_threshold)))
        }

        pub fn attach(&self, instance: &mut Instance<'_>) -> rushlight::Result<()> {
            instance.use_gpu(&self.0)
        }

        pub fn usage(&self, instance: &Instance<'_>) -> GpuUse {
            let activity = instance.gpu_activity().unwrap_or_default();
            GpuUse {
                adapter: self.0.to_string(),
                delegated: activity.delegated,
                on_cpu: activity.on_cpu,
                uploaded_bytes: activity.uploaded_bytes,
                downloaded_bytes: activity.downloaded_bytes,
            }
        }

        /// The driver's words for an error of the device.
        pub fn fault(&self, kind: ErrorKind) -> Option<String> {
            use ErrorKind::{DelegateFailed, GpuLost, GpuOutOfMemory};
            self.0
                .last_fault()
                .filter(|_| matches!(kind, DelegateFailed | GpuLost | GpuOutOfMemory))
        }

        pub fn ran(event: &Event<'_>) -> bool {
            event.ran_on_gpu()
        }
    }
}

#[cfg(not(feature = "gpu"))]
pub mod device {
    use anyhow::{Result, bail};
    use rushlight::trace::Event;
    use rushlight::{ErrorKind, Instance};

    use super::{GpuFlags, GpuUse};

    #[derive(Clone)]
    pub enum Device {}

    impl Device {
        pub fn open(_: GpuFlags) -> Result<Self> {
            bail!("cannot use --gpu: this command was built without its `gpu` feature")
        }

        pub fn attach(&self, _: &mut Instance<'_>) -> rushlight::Result<()> {
            match *self {}
        }

        pub fn usage(&self, _: &Instance<'_>) -> GpuUse {
            match *self {}
        }

        pub fn fault(&self, _: ErrorKind) -> Option<String> {
            match *self {}
        }

        pub fn ran(_: &Event<'_>) -> bool {
            false
        }
    }
}

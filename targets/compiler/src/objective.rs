//! The one measure by which plans are compared: `cycles × RAM^a × flash^b × e^((c × code)²)`.

/// What a plan takes, or is expected to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cycles: u64,
    /// In bytes, with the stack.
    pub ram: u64,
    /// In bytes, with the code.
    pub flash: u64,
    pub code: u64,
}

/// The exponents. Those of RAM and flash are the share of time that a share of that memory is worth.
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    pub ram: f64,
    pub flash: f64,
    /// Code counts as flash, but beside large weights that would leave it all but free. It must lie in the chip's own
    /// flash, beside the firmware, and takes turns in its cache. So it costs by its square too, in units of this inverse.
    pub code: f64,
}

/// The cycles that a byte of each memory is worth, near one plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prices {
    pub ram: f64,
    pub flash: f64,
    /// On top of its price as flash.
    pub code: f64,
}

impl Objective {
    /// A hundredth of the time is worth three hundredths of either memory. It is also worth 1,800 bytes on top of 10 KB of
    /// code, or 900 on top of 20 KB.
    pub const BALANCED: Self = Self { ram: 1.0 / 3.0, flash: 1.0 / 3.0, code: 1.0 / 60_000.0 };
    /// Half of either memory is worth 0.7% of the time, which is less than estimates err by.
    pub const SPEED: Self = Self { ram: 1.0 / 100.0, flash: 1.0 / 100.0, code: 0.0 };

    /// The logarithm of the measure. Less is better.
    pub fn score(self, Usage { cycles, ram, flash, code }: Usage) -> f64 {
        let log = |figure: u64| (figure.max(1) as f64).ln();
        log(cycles)
            + self.ram * log(ram)
            + self.flash * log(flash)
            + (self.code * code as f64).powi(2)
    }

    pub fn prices(self, Usage { cycles, ram, flash, code }: Usage) -> Prices {
        let each = |bytes: u64| cycles as f64 / bytes.max(1) as f64;
        Prices {
            ram: self.ram * each(ram),
            flash: self.flash * each(flash),
            code: 2.0 * self.code.powi(2) * code as f64 * cycles as f64,
        }
    }
}

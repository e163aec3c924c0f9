//! The one measure by which plans are compared: `cycles × RAM^a × flash^b × code^c`.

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

/// The exponents. Each is the share of time that a share of that memory is worth.
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    pub ram: f64,
    pub flash: f64,
    /// Code counts as flash, and once more by itself. Beside large weights it would be all but free, though
    /// it must lie in the chip's own flash, and takes turns in its cache.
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
    /// A hundredth of the time is worth three hundredths of either memory, or a tenth of the code.
    pub const BALANCED: Self = Self { ram: 1.0 / 3.0, flash: 1.0 / 3.0, code: 1.0 / 10.0 };
    /// Half of either memory is worth 0.7% of the time, which is less than estimates err by.
    pub const SPEED: Self = Self { ram: 1.0 / 100.0, flash: 1.0 / 100.0, code: 0.0 };

    /// The logarithm of the measure. Less is better.
    pub fn score(self, Usage { cycles, ram, flash, code }: Usage) -> f64 {
        let log = |figure: u64| (figure.max(1) as f64).ln();
        log(cycles) + self.ram * log(ram) + self.flash * log(flash) + self.code * log(code)
    }

    pub fn prices(self, Usage { cycles, ram, flash, code }: Usage) -> Prices {
        let each = |bytes: u64| cycles as f64 / bytes.max(1) as f64;
        Prices {
            ram: self.ram * each(ram),
            flash: self.flash * each(flash),
            code: self.code * each(code),
        }
    }
}

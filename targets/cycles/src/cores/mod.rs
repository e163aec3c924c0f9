//! The model of each core's pipeline.

mod cv32e40p;
mod fetch_queue;
mod m0;
mod m3;
mod m33;
mod m55;
mod m7;
mod xtensa;

use crate::meter::{CoreMeter, Meter, Settings};
use crate::pipeline::Pipeline;

/// A meter for the core of this name, if there is a model of it.
pub fn meter(core: &str, settings: Settings) -> Option<Box<dyn Meter>> {
    fn boxed<P: Pipeline + 'static>(settings: Settings) -> Option<Box<dyn Meter>> {
        Some(Box::new(CoreMeter::<P>::new(settings)))
    }
    match core {
        "M0" => boxed::<m0::M0>(settings),
        "M0Plus" => boxed::<m0::M0Plus>(settings),
        "M3" => boxed::<m3::M3>(settings),
        "M4" => boxed::<m3::M4>(settings),
        "M7" => boxed::<m7::M7>(settings),
        "M33" => boxed::<m33::M33>(settings),
        "M55" => boxed::<m55::M55>(settings),
        "Cv32e40p" => boxed::<cv32e40p::Cv32e40p>(settings),
        "Xtensa" => boxed::<xtensa::Xtensa>(settings),
        _ => None,
    }
}

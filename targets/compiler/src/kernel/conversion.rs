//! The layers between float32 and int8.

use super::row::{Kernel, Stored};
use crate::ir::{Conversion, Layer, Operation, Packed, Way};

fn conversion(layer: &Layer) -> Option<Conversion> {
    if let Operation::Convert(conversion) = layer.operation { Some(conversion) } else { None }
}

fn unpack(stored: &mut Stored, way: Way) -> Option<Operation> {
    let (factor, range) = (*stored.constants.rest().first()?, stored.record.output_range().ok()?);
    Some(Operation::Convert(Conversion { way, factor, range }))
}

const CONVERSION: Kernel = Kernel {
    pack: |layer| {
        conversion(layer)
            .map(|it| Packed { output: it.range.to_array(), ..Packed::of(0, vec![it.factor]) })
    },
    cycles: |costs, band| {
        // The loops are those of the stock operators.
        let name = match conversion(band.layer).map(|it| it.way) {
            Some(Way::Quantize) => "quantize",
            Some(Way::QuantizeByDivision) => "quantize by dividing",
            _ => "dequantize",
        };
        costs.of("requantizing layer", &[("start", 1)])
            + costs.of(name, &[("elements", band.outputs())])
    },
    ..Kernel::BASE
};

pub const fn quantize<const DIVIDES: bool>() -> Kernel {
    const fn way(divides: bool) -> Way {
        if divides { Way::QuantizeByDivision } else { Way::Quantize }
    }
    Kernel {
        applies: |layer| conversion(layer).is_some_and(|it| it.way == way(DIVIDES)),
        unpack: |stored| unpack(stored, way(DIVIDES)),
        ..CONVERSION
    }
}

pub const fn dequantize() -> Kernel {
    Kernel {
        applies: |layer| conversion(layer).is_some_and(|it| it.way == Way::Dequantize),
        unpack: |stored| unpack(stored, Way::Dequantize),
        ..CONVERSION
    }
}

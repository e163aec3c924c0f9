//! The step that every product of floats on the FPU is made of. `product` has its registers.

/// Adds the panel's next row, times one weight of each row, to the sums.
macro_rules! step {
    ($a:literal, $b:literal, $c:literal, $d:literal) => {
        concat!(
            "vldmia {panel}!, {{s0-s3}}\n",
            step!($a => 16, 17, 18, 19),
            step!($b => 20, 21, 22, 23),
            step!($c => 24, 25, 26, 27),
            step!($d => 28, 29, 30, 31),
        )
    };
    ($weight:literal => $w:literal, $x:literal, $y:literal, $z:literal) => {
        concat!(
            "vmul.f32 s4, s0, s", $weight, "\n",
            "vmul.f32 s5, s1, s", $weight, "\n",
            "vmul.f32 s6, s2, s", $weight, "\n",
            "vmul.f32 s7, s3, s", $weight, "\n",
            "vadd.f32 s", $w, ", s", $w, ", s4\n",
            "vadd.f32 s", $x, ", s", $x, ", s5\n",
            "vadd.f32 s", $y, ", s", $y, ", s6\n",
            "vadd.f32 s", $z, ", s", $z, ", s7\n",
        )
    };
}

// Division and square root, rounded as on the CPU. A GPU's own are off by a few units in the last place,
// so that 6 / 3 may fall below 2, and need not work for a divisor past 2^126 or for subnormals. Here they
// only estimate a whole number of about 24 bits, and an exact remainder then corrects it.

// A finite size that is not zero, as `digits * 2^(exponent - 150)` with 24 digits.
struct Unpacked {
    digits: u32,
    exponent: i32,
}

fn unpack(a: Number) -> Unpacked {
    let shift = max(countLeadingZeros(magnitude(a)), 8u) - 8u;
    let normal = magnitude(a) << shift;
    return Unpacked((normal % LEAST_NORMAL) | LEAST_NORMAL, i32(normal >> 23u) - i32(shift));
}

// The whole number nearest to `remainder / unit`, which wraps if it is negative.
fn correction(remainder: u32, unit: u32) -> u32 {
    return bitcast<u32>(i32(floor(f32(bitcast<i32>(remainder)) / f32(unit) + 0.5)));
}

fn divide(a: Number, b: Number) -> Number {
    let top = unpack(a);
    let bottom = unpack(b);
    let is_less = top.digits < bottom.digits;
    let digits = top.digits << u32(is_less);
    let exponent = top.exponent - bottom.exponent + 127 - i32(is_less);

    // 25 bits. The products wrap, but their difference is small.
    var quotient = u32(f32(digits) / f32(bottom.digits) * 0x1p24f);
    quotient += correction((digits << 24u) - quotient * bottom.digits, bottom.digits);
    let remainder = bitcast<i32>((digits << 24u) - quotient * bottom.digits);
    // A further bit says whether anything is left.
    let exact = ((quotient - u32(remainder < 0)) << 1u) | u32(remainder != 0);
    let rounded = shift_rounded(exact, u32(clamp(3 - exponent, 2, 28)));
    var size = min((u32(clamp(exponent, 1, 255) - 1) << 23u) + rounded, INFINITE);

    size = select(size, 0u, magnitude(a) == 0u || is_infinite(b));
    size = select(size, INFINITE, is_infinite(a) || magnitude(b) == 0u);
    let is_undefined = is_nan(a) || is_nan(b) || (is_infinite(a) && is_infinite(b)) || magnitude(a | b) == 0u;
    return select(with_sign_of(size, a ^ b), NOT_A_NUMBER, is_undefined);
}

fn square_root(a: Number) -> Number {
    let own = unpack(a);
    // The power of two is made even.
    let digits = own.digits << u32((own.exponent & 1) == 0);
    var root = u32(sqrt(f32(digits) * 0x1p23f));
    root += correction((digits << 23u) - root * root, 2u * root);
    // It is the nearest if its square is within itself of the whole.
    let remainder = bitcast<i32>((digits << 23u) - root * root);
    root = root + u32(remainder > i32(root)) - u32(remainder <= -i32(root));
    let size = (u32(((own.exponent - 127) >> 1u) + 126) << 23u) + root;
    return select(select(size, NOT_A_NUMBER, a > INFINITE), a, magnitude(a) == 0u || a == INFINITE);
}

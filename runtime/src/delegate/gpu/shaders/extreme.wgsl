// The folds of `reduce.wgsl` that select an element: the greatest or, if the variant says `LEAST`, the
// least. NaN beats every number, and the earlier of two equals wins.

struct Partial {
    value: Number,
    key: Key,
    // Where in its row the value was found. It is the only companion.
    position: u32,
}

const NEUTRAL = Partial(Number(), Key(), ~0u);

fn found(value: Number, position: u32) -> Partial {
    return Partial(value, key_of(value, LEAST), position);
}

fn either(a: Partial, b: Partial, takes_b: bool) -> Partial {
    return Partial(select(a.value, b.value, takes_b), select(a.key, b.key, takes_b), select(a.position, b.position, takes_b));
}

fn combine(a: Partial, b: Partial) -> Partial {
    return either(a, b, select(is_below(a.key, b.key), !is_below(b.key, a.key), b.position < a.position));
}

// As `combine`, where `b` is known not to be the earlier.
fn in_order(a: Partial, b: Partial) -> Partial {
    return either(a, b, is_below(a.key, b.key));
}

// To take the last element again changes nothing.
fn of_elements(turns: Turns, origin: Number) -> Partial {
    return in_order(
        in_order(found(turns.elements[0], turns.positions[0]), found(turns.elements[1], turns.positions[1])),
        in_order(found(turns.elements[2], turns.positions[2]), found(turns.elements[3], turns.positions[3])),
    );
}

fn finish(a: Partial) -> Partial {
    return a;
}

fn partial_at(offset: u32) -> Partial {
    return found(element_at(offset), companions[offset]);
}

fn put_partial(index: u32, partial: Partial) {
    put_result(index, partial.value);
    result_companions[index] = partial.position;
}

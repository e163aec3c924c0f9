// One level of a reduction's tree: each part of a row is folded into a partial result.
//
// A partial result is a value and up to four words of companions, each in a plane of its own. The
// variant gives `HAS_COMPANIONS`; the type `Partial` and a `NEUTRAL` one; and `of_elements`,
// `combine`, `finish`, `partial_at` and `put_partial`.

struct Parameters {
    axes: Axes,
    teams: Teams,
    split: Split,
    result_dtype: u32,
    // Whether the elements are an earlier level's values, and come with companions.
    reads_companions: u32,
    // The bits of a float that the results are divided by.
    divisor: u32,
}

@group(0) @binding(2) var<storage> companions: array<u32>;
@group(0) @binding(6) var<storage, read_write> result_companions: array<u32>;

// What a member reads in four turns. An element past the end of its part is the last one again.
struct Turns {
    elements: array<Number, 4>,
    positions: vec4<u32>,
    inside: vec4<bool>,
}

// As `locate` over the reduced axes, for four positions in one layout.
fn offsets_of(given: vec4<u32>) -> vec4<u32> {
    if p.split.rank == p.split.kept_rank + 2u {
        // Two axes are common, and the loop would cost as much as its one step.
        let inner = p.axes[p.split.kept_rank + 1u];
        let gap = p.axes[p.split.kept_rank].strides.x - inner.size * inner.strides.x;
        return given * inner.strides.x + given / inner.size * gap;
    }
    var rest = given;
    var offsets = vec4(0u);
    for (var axis = p.split.rank - 1u; axis > p.split.kept_rank; axis--) {
        let outer = rest / p.axes[axis].size;
        offsets += (rest - outer * p.axes[axis].size) * p.axes[axis].strides.x;
        rest = outer;
    }
    return offsets + rest * p.axes[p.split.kept_rank].strides.x;
}

fn earlier_partial(offset: u32, is_inside: bool) -> Partial {
    if is_inside {
        return partial_at(offset);
    }
    return NEUTRAL;
}

// Folds a member's four turns from position `first` on, as far as they lie before `end`. The row is
// at `start`, and `origin` is its first element.
fn fold_turns(start: u32, first: u32, end: u32, origin: Number) -> Partial {
    let wanted = turns_from(first);
    let inside = wanted < vec4(end);
    let positions = min(wanted, vec4(end - 1u));
    let at = start + offsets_of(positions);
    if HAS_COMPANIONS && p.reads_companions != 0u {
        return combine(
            combine(earlier_partial(at.x, inside.x), earlier_partial(at.y, inside.y)),
            combine(earlier_partial(at.z, inside.z), earlier_partial(at.w, inside.w)),
        );
    }
    return of_elements(Turns(elements_at(at), positions, inside), origin);
}

// The sets of four turns that `fold_line` takes.
const FOURS: u32 = 2u;

// As `fold_turns`, for elements that are all inside the part and lie along one axis. That spares most of
// the arithmetic, which would otherwise take longer than the loads.
fn fold_line(start: u32, first: u32, origin: Number) -> Partial {
    let offset = start + locate(first, p.split.kept_rank, p.split.rank).x;
    let stride = p.axes[p.split.rank - 1u].strides.x;
    var partial: Partial;
    for (var i = 0u; i < FOURS; i++) { // Unrolled.
        let steps = turns_from(4u * i * team_size());
        let next = of_elements(Turns(elements_at(offset + steps * stride), first + steps, vec4(true)), origin);
        if i == 0u {
            partial = next;
        } else {
            partial = combine(partial, next);
        }
    }
    return partial;
}

@compute @workgroup_size(GROUP)
fn reduce(thread: Thread) {
    let task = task_of(thread);
    if task.part >= p.split.parts {
        return;
    }
    let member = seat_of(thread.lane).y;
    let start = p.split.offset + locate(task.row, 0u, p.split.kept_rank).x;
    let origin = element_at(start);

    var partial = NEUTRAL;
    let line = p.axes[p.split.rank - 1u].size;
    let span = 4u * FOURS * team_size();
    for (var turn = task.first; turn < task.end;) {
        if p.reads_companions == 0u && span <= min(task.end - turn, line) && span <= line - turn % line {
            partial = combine(partial, fold_line(start, turn + member, origin));
            turn += span;
        } else {
            partial = combine(partial, fold_turns(start, turn + member, task.end, origin));
            turn += 4u * team_size();
        }
    }
    partial = join(partial, thread.lane);
    if member == 0u && !task.is_left_over {
        if p.split.parts == 1u {
            partial = finish(partial);
        }
        put_partial(index_of(task.row, task.part), partial);
    }
}

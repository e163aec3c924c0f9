// Running sums along each part of a row. They start from the total of the parts before it, which earlier
// dispatches have found.

struct Parameters {
    // Strides of the elements and of the results. One axis leads along a row.
    axes: Axes,
    teams: Teams,
    split: Split,
    result_dtype: u32,
    total_dtype: u32,
}

// Of each row, up to the end of each of its parts.
@group(0) @binding(2) var<storage> totals: array<u32>;

const TURNS: u32 = 4u;

// A sum for each turn.
alias Partial = array<Number, TURNS>;

fn combine(a: Partial, b: Partial) -> Partial {
    return Partial(add(a[0], b[0]), add(a[1], b[1]), add(a[2], b[2]), add(a[3], b[3]));
}

struct Running {
    // Up to a member's own element, and over its whole team.
    own: Partial,
    whole: Partial,
}

// Sklansky's network: runs of members are joined in pairs, and the later run adds the earlier one's total.
// A member ends an earlier run only once, so one barrier serves each level. Every lane must call it.
fn run_through(terms: Partial, lane: u32) -> Running {
    let member = seat_of(lane).y;
    let leader = lane - member * members_apart();
    var own = terms;
    for (var run = 1u; run <= team_size(); run *= 2u) {
        if (member & (2u * run - 1u)) == run - 1u {
            partials[lane] = own;
        }
        workgroupBarrier();
        if (member & run) != 0u {
            own = combine(partials[leader + ((member & ~(run - 1u)) - 1u) * members_apart()], own);
        }
    }
    return Running(own, partials[leader + (team_size() - 1u) * members_apart()]);
}

@compute @workgroup_size(GROUP)
fn scan(thread: Thread) {
    let task = task_of(thread);
    if task.part >= p.split.parts {
        return;
    }
    let start = locate(task.row, 0u, p.split.kept_rank);
    let strides = p.axes[p.split.kept_rank].strides;
    var before = Number();
    if task.part > 0u {
        let at = words(index_of(task.row, task.part - 1u), p.total_dtype);
        before = decode(Stored(totals[at.x], totals[at.y]), p.total_dtype);
    }
    for (var turn = task.first; turn < task.end; turn += TURNS * team_size()) {
        let positions = turns_from(turn + seat_of(thread.lane).y);
        // What is read in place of an element past the end counts only in sums that are not written.
        let offsets = p.split.offset + start.x + min(positions, vec4(task.end - 1u)) * strides.x;
        let running = run_through(elements_at(offsets), thread.lane);
        for (var i = 0u; i < TURNS; i++) { // Unrolled.
            if positions[i] < task.end && !task.is_left_over {
                put_result(start.y + positions[i] * strides.y, add(before, running.own[i]));
            }
            before = add(before, running.whole[i]);
        }
    }
}

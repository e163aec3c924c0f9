// A running sum over the lanes of a group.

// The square root of `GROUP`.
const SQUAD: u32 = 16u;

// A column for each squad, so that the lanes that add them up are in different banks of memory.
var<workgroup> lane_sums: array<u32, (SQUAD + 1u) * SQUAD>;
var<workgroup> squad_sums: array<u32, SQUAD>;

struct Prefix {
    // The sum over the earlier lanes, and over all.
    before: u32,
    total: u32,
}

// Every lane must call it. It is also a barrier for what they have written.
fn prefix_sum(own: u32, lane: u32) -> Prefix {
    let place = lane % SQUAD * (SQUAD + 1u) + lane / SQUAD;
    lane_sums[place] = own;
    workgroupBarrier();
    if lane < SQUAD {
        var before = 0u;
        for (var member = 0u; member < SQUAD; member++) { // Unrolled.
            let at = member * (SQUAD + 1u) + lane;
            let term = lane_sums[at];
            lane_sums[at] = before;
            before += term;
        }
        squad_sums[lane] = before;
    }
    workgroupBarrier();
    var prefix = Prefix(lane_sums[place], 0u);
    for (var squad = 0u; squad < SQUAD; squad++) { // Unrolled.
        prefix.before += select(0u, squad_sums[squad], squad < lane / SQUAD);
        prefix.total += squad_sums[squad];
    }
    return prefix;
}

// What every shader has. Bindings 1 to 4 are read, and 5 to 8 are written.

@group(0) @binding(0) var<uniform> p: Parameters;

const GROUP: u32 = 256u;

struct Thread {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
    @builtin(local_invocation_index) lane: u32,
}

// How a group's lanes form teams, in the shaders that have them.
struct Teams {
    // The logarithm of a team's members.
    levels: u32,
    // Whether neighbouring lanes are in different teams, and not in the same one. Either way they
    // are to read neighbouring elements.
    @size(12) interleaved: u32,
}

// A dimension holds 65,535 groups, so a long dispatch is folded into two.
fn group_index(thread: Thread) -> u32 {
    return thread.group.y * thread.groups.x + thread.group.x;
}

fn thread_index(thread: Thread) -> u32 {
    return group_index(thread) * GROUP + thread.lane;
}

//! Tarjan's strongly connected components, with a stack in place of recursion.

use alloc::vec;
use alloc::vec::Vec;

/// Gives each component's nodes in order, after those of every component that it leads to.
pub fn components(successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    const FINISHED: usize = usize::MAX;
    // For each node seen, the lowest position on `open` that it is known to reach.
    let mut lowest = vec![None; successors.len()];
    let (mut open, mut path, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for root in 0..successors.len() {
        let mut next = Some(root);
        loop {
            if let Some(node) = next.filter(|&node| lowest[node].is_none()) {
                lowest[node] = Some(open.len());
                path.push((node, open.len(), successors[node].iter()));
                open.push(node);
            }
            let Some((node, position, remaining)) = path.last_mut() else { break };
            next = remaining.next().copied();
            if next.is_some() {
                continue;
            }
            let reach = successors[*node].iter().filter_map(|&successor| lowest[successor]);
            lowest[*node] = Some(reach.fold(*position, usize::min));
            if lowest[*node] == Some(*position) {
                let mut members = open.split_off(*position);
                members.iter().for_each(|&member| lowest[member] = Some(FINISHED));
                members.sort_unstable();
                found.push(members);
            }
            path.pop();
        }
    }
    found
}

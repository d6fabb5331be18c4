//! Splits a graph into parts that are small enough to read.
//!
//! A hundred rules on one source would make one very wide row. So the links of such a fan are not drawn, and the nodes at their
//! ends name each other instead. What then hangs together is a part.

use super::Link;

/// The most links that are drawn into or out of a node.
const WIDEST_FAN: usize = 6;
/// A larger part loses its widest fans too. The time for a layout grows much faster than its nodes.
const MOST_NODES: usize = 60;

pub struct Part {
    /// In the network's order.
    pub nodes: Vec<usize>,
    /// Those that are drawn.
    pub links: Vec<Link>,
}

/// The parts, in the network's order, and the links that are not drawn.
pub fn split(nodes: usize, links: &[Link]) -> (Vec<Part>, Vec<Link>) {
    let (mut parts, mut cut) = (Vec::new(), Vec::new());
    let mut open = connected(&Vec::from_iter(0..nodes), links);
    while let Some(part) = open.pop() {
        let fans = fans(&part.links);
        let widest = fans.iter().copied().max().unwrap_or(0);
        if widest <= WIDEST_FAN && part.nodes.len() <= MOST_NODES {
            parts.push(part);
            continue;
        }
        let mut kept = Vec::new();
        for (at, link) in part.links.iter().enumerate() {
            // A chain has no fan, and is cut in the middle.
            let is_cut = if widest == 1 { at == fans.len() / 2 } else { fans[at] == widest };
            if is_cut { cut.push(*link) } else { kept.push(*link) }
        }
        open.extend(connected(&part.nodes, &kept));
    }
    parts.sort_by_key(|part| part.nodes[0]);
    (parts, cut)
}

/// For each link, the size of the larger of the fans at its two ends.
fn fans(links: &[Link]) -> Vec<usize> {
    let mut counts = std::collections::HashMap::<usize, (usize, usize)>::new();
    for link in links {
        counts.entry(link.from).or_default().0 += 1;
        counts.entry(link.to).or_default().1 += 1;
    }
    links.iter().map(|link| counts[&link.from].0.max(counts[&link.to].1)).collect()
}

/// `nodes` must be sorted.
fn connected(nodes: &[usize], links: &[Link]) -> Vec<Part> {
    let position = |node: usize| nodes.partition_point(|other| *other < node);
    let mut neighbours = vec![Vec::new(); nodes.len()];
    for link in links {
        neighbours[position(link.from)].push(position(link.to));
        neighbours[position(link.to)].push(position(link.from));
    }
    let mut part_of = vec![None; nodes.len()];
    let mut parts = Vec::new();
    for (first, &node) in nodes.iter().enumerate() {
        let part = part_of[first].unwrap_or(parts.len());
        if part == parts.len() {
            parts.push(Part { nodes: Vec::new(), links: Vec::new() });
        }
        parts[part].nodes.push(node);
        let mut open = vec![first];
        while let Some(at) = open.pop() {
            if part_of[at].replace(part).is_none() {
                open.extend(&neighbours[at]);
            }
        }
    }
    for link in links {
        parts[part_of[position(link.from)].unwrap_or_default()].links.push(*link);
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_is_in_one_small_part_and_each_link_is_drawn_or_cut() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let nodes = random.usize(2..300);
            let link = |to: usize| {
                let to = 1 + to % (nodes - 1);
                Link { from: random.usize(to.saturating_sub(1 + seed as usize % 40)..to), output: 0, to }
            };
            let links: Vec<Link> = (0..nodes * (seed as usize % 5) / 2).map(link).collect();
            let (parts, cut) = split(nodes, &links);
            let mut placed: Vec<usize> = parts.iter().flat_map(|part| part.nodes.clone()).collect();
            placed.sort_unstable();
            assert!(placed.into_iter().eq(0..nodes));
            assert_eq!(parts.iter().map(|part| part.links.len()).sum::<usize>() + cut.len(), links.len());
            for Part { nodes, links } in parts {
                assert!(nodes.len() <= MOST_NODES && fans(&links).iter().all(|fan| *fan <= WIDEST_FAN));
                assert!(links.iter().all(|link| nodes.contains(&link.from) && nodes.contains(&link.to)));
            }
        }
    }
}

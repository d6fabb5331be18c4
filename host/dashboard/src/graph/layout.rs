//! Lays a graph out in rows, with tuples flowing down.
//!
//! A link that skips rows gets a slot of its own in each, so that it passes between the nodes. Rows are sorted to lessen
//! crossings, and each slot then moves as near to its neighbours as its row allows.

use super::Link;
use serde::Serialize;
use std::collections::HashMap;

const ROW_GAP: i32 = 40;
const COLUMN_GAP: i32 = 18;
/// A link that skips more rows goes straight, behind the nodes. This keeps the number of slots linear in the graph's size.
const LONGEST_DETOUR: usize = 24;
const SWEEPS: usize = 8;

#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub width: i32,
    pub height: i32,
}

/// Nodes that links connect, with an origin of their own.
#[derive(Serialize)]
pub struct Part {
    pub size: Size,
    /// Row by row, from the left.
    pub places: Vec<Place>,
    pub routes: Vec<Route>,
}

/// A node's top left corner.
#[derive(Serialize)]
pub struct Place {
    pub node: usize,
    pub x: i32,
    pub y: i32,
}

/// A link as an SVG path, and the point where it ends.
#[derive(Serialize)]
pub struct Route {
    pub link: Link,
    pub path: String,
    pub x: i32,
    pub y: i32,
}

/// Room in a row: for a node, whose index it shares, or for links that pass.
#[derive(Clone, Default)]
struct Slot {
    row: usize,
    width: i32,
    /// Its middle.
    x: f64,
    above: Vec<usize>,
    below: Vec<usize>,
}

pub fn parts(nodes: usize, links: &[Link], node: Size) -> Vec<Part> {
    let slot = |row| Slot { row, width: node.width, ..Slot::default() };
    let mut slots: Vec<Slot> = rows_of(nodes, links).into_iter().map(slot).collect();
    let chains = thread(links, &mut slots);
    let mut part_of = vec![usize::MAX; slots.len()];
    let mut parts = Vec::new();
    for first in 0..nodes {
        if part_of[first] == usize::MAX {
            let mut rows = gather(first, &slots, &mut part_of, parts.len());
            arrange(&mut rows, &mut slots);
            let right = |&at: &usize| slots[at].x.round() as i32 + slots[at].width / 2;
            let width = rows.iter().flatten().map(right).max().unwrap_or(0);
            let place = |&at: &usize| Place { node: at, x: right(&at) - node.width, y: top(&slots[at], node) };
            let places = rows.iter().flatten().filter(|at| **at < nodes).map(place).collect();
            let height = rows.len() as i32 * (node.height + ROW_GAP) - ROW_GAP;
            parts.push(Part { size: Size { width, height }, places, routes: Vec::new() });
        }
    }
    // The links into a node are spread along its top, in the order that they come in.
    let mut arriving = vec![Vec::new(); nodes];
    links.iter().zip(&chains).for_each(|(link, chain)| arriving[link.to].push((link, chain)));
    for mut arriving in arriving {
        let from = |chain: &[usize]| slots[chain[chain.len() - 2]].x;
        arriving.sort_by(|a, b| from(a.1).total_cmp(&from(b.1)));
        let count = arriving.len() as i32;
        for (index, (link, chain)) in (0..).zip(arriving) {
            let offset = (2 * index + 1 - count) * (node.width * 3 / 4).min(32 * count) / (2 * count);
            parts[part_of[link.to]].routes.push(route(*link, chain, offset, &slots, node));
        }
    }
    parts
}

fn top(slot: &Slot, node: Size) -> i32 {
    slot.row as i32 * (node.height + ROW_GAP)
}

/// Each node lies below all that feed it, and then as near as it can to those that it feeds.
fn rows_of(nodes: usize, links: &[Link]) -> Vec<usize> {
    let (mut consumers, mut unplaced, mut rows) = (vec![Vec::new(); nodes], vec![0; nodes], vec![0; nodes]);
    for link in links {
        consumers[link.from].push(link.to);
        unplaced[link.to] += 1;
    }
    let mut order: Vec<usize> = (0..nodes).filter(|&node| unplaced[node] == 0).collect();
    let mut done = 0;
    while let Some(&node) = order.get(done) {
        for &consumer in &consumers[node] {
            rows[consumer] = rows[consumer].max(rows[node] + 1);
            unplaced[consumer] -= 1;
            order.extend((unplaced[consumer] == 0).then_some(consumer));
        }
        done += 1;
    }
    for &node in order.iter().rev() {
        rows[node] = consumers[node].iter().map(|&consumer| rows[consumer] - 1).min().unwrap_or(rows[node]);
    }
    rows
}

/// Gives the slots that each link visits. Links from one output share theirs.
fn thread(links: &[Link], slots: &mut Vec<Slot>) -> Vec<Vec<usize>> {
    let mut passages = HashMap::new();
    let chain = |link: &Link| {
        let skipped = slots[link.from].row + 1..slots[link.to].row;
        let mut chain = vec![link.from];
        for row in if skipped.len() <= LONGEST_DETOUR { skipped } else { 0..0 } {
            chain.push(*passages.entry((link.from, link.output, row)).or_insert_with(|| {
                slots.push(Slot { row, ..Slot::default() });
                slots.len() - 1
            }));
        }
        chain.push(link.to);
        for pair in chain.windows(2) {
            slots[pair[0]].below.push(pair[1]);
            slots[pair[1]].above.push(pair[0]);
        }
        chain
    };
    links.iter().map(chain).collect()
}

/// The rows of all that is connected to a slot. Going depth first gives a tree an order without crossings.
fn gather(first: usize, slots: &[Slot], part_of: &mut [usize], part: usize) -> Vec<Vec<usize>> {
    let (mut rows, mut open) = (Vec::new(), vec![first]);
    while let Some(at) = open.pop() {
        if std::mem::replace(&mut part_of[at], part) != part {
            rows.resize(rows.len().max(slots[at].row + 1), Vec::new());
            rows[slots[at].row].push(at);
            open.extend(slots[at].above.iter().rev().chain(slots[at].below.iter().rev()));
        }
    }
    rows
}

fn arrange(rows: &mut [Vec<usize>], slots: &mut [Slot]) {
    for row in rows.iter() {
        settle(&row.iter().map(|&at| (at, 0.0)).collect::<Vec<_>>(), slots);
    }
    for sweep in 0..2 * SWEEPS {
        for step in 0..rows.len() {
            let is_downward = sweep % 2 == 0;
            let row = &mut rows[if is_downward { step } else { rows.len() - 1 - step }];
            let wish = |&at: &usize| {
                let Slot { above, below, x, .. } = &slots[at];
                let (near, far) = if is_downward { (above, below) } else { (below, above) };
                let pulls = if near.is_empty() { far } else { near };
                let sum: f64 = pulls.iter().map(|&other| slots[other].x).sum();
                (at, if pulls.is_empty() { *x } else { sum / pulls.len() as f64 })
            };
            let mut wishes: Vec<(usize, f64)> = row.iter().map(wish).collect();
            if sweep < SWEEPS {
                wishes.sort_by(|a, b| a.1.total_cmp(&b.1));
                *row = wishes.iter().map(|(at, _)| *at).collect();
            }
            settle(&wishes, slots);
        }
    }
    let left = rows.iter().flatten().map(|&at| slots[at].x - f64::from(slots[at].width / 2)).fold(f64::MAX, f64::min);
    rows.iter().flatten().for_each(|&at| slots[at].x -= left);
}

/// Puts a row's slots where they wish to be. Those that would overlap move as one block, to the mean of their wishes.
fn settle(wishes: &[(usize, f64)], slots: &mut [Slot]) {
    // Each block has the sum of the shifts that its slots wish for, and their number.
    let (mut packed, mut blocks) = (0, Vec::<(f64, usize)>::new());
    for &(at, wish) in wishes {
        slots[at].x = f64::from(packed + slots[at].width / 2);
        packed += slots[at].width + COLUMN_GAP;
        let mut block = (wish - slots[at].x, 1);
        while let Some(before) = blocks.pop_if(|before| before.0 / before.1 as f64 > block.0 / block.1 as f64) {
            block = (block.0 + before.0, block.1 + before.1);
        }
        blocks.push(block);
    }
    let shifts = blocks.into_iter().flat_map(|(sum, count)| std::iter::repeat_n(sum / count as f64, count));
    wishes.iter().zip(shifts).for_each(|(&(at, _), shift)| slots[at].x += shift);
}

fn route(link: Link, chain: &[usize], offset: i32, slots: &[Slot], node: Size) -> Route {
    let (mut x, mut y) = (slots[link.from].x.round() as i32, top(&slots[link.from], node) + node.height);
    let mut path = format!("M{x} {y}");
    for &at in &chain[1..] {
        let next = (slots[at].x.round() as i32 + if at == link.to { offset } else { 0 }, top(&slots[at], node));
        // The end is straight, for the arrow.
        let (bend, end) = ((y + next.1) / 2 - 3, next.1 - 7);
        path += &format!("C{x} {bend} {0} {bend} {0} {end}", next.0);
        (x, y) = (next.0, next.1 + if at == link.to { 0 } else { node.height });
        path += &format!("V{y}");
    }
    Route { link, path, x, y }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODE: Size = Size { width: 200, height: 50 };

    #[test]
    fn nodes_never_overlap_and_links_lead_down_to_their_consumers() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let nodes = random.usize(2..60);
            let link = |_| {
                let to = random.usize(1..nodes);
                Link {
                    from: random.usize(to.saturating_sub(1 + seed as usize % 40)..to),
                    output: random.usize(..2),
                    to,
                }
            };
            let links: Vec<Link> = (0..nodes * (seed as usize % 5) / 2).map(link).collect();
            let parts = parts(nodes, &links, NODE);
            assert_eq!(parts.iter().map(|part| part.places.len()).sum::<usize>(), nodes);
            assert_eq!(parts.iter().map(|part| part.routes.len()).sum::<usize>(), links.len());
            for Part { size, places, routes } in parts {
                for (index, a) in places.iter().enumerate() {
                    assert!(a.x >= 0 && a.x + NODE.width <= size.width && a.y + NODE.height <= size.height);
                    assert!(places[..index].iter().all(|b| a.y != b.y || a.x > b.x + NODE.width), "seed {seed}");
                }
                let place = |node| places.iter().find(|place| place.node == node).unwrap();
                for route in routes {
                    let (from, to) = (place(route.link.from), place(route.link.to));
                    assert!(from.y < to.y && route.y == to.y && (to.x..to.x + NODE.width).contains(&route.x));
                }
            }
        }
    }

    #[test]
    fn a_link_that_skips_a_row_goes_around_its_node() {
        let links = [(0, 1), (1, 2), (0, 2)].map(|(from, to)| Link { from, output: 0, to });
        let part = parts(3, &links, NODE).remove(0);
        let skipping = part.routes.iter().find(|route| (route.link.from, route.link.to) == (0, 2)).unwrap();
        let passes: i32 = skipping.path.split('C').nth(1).unwrap().split(' ').nth(4).unwrap().parse().unwrap();
        assert!(!(part.places[1].x..=part.places[1].x + NODE.width).contains(&passes), "{}", skipping.path);
    }
}

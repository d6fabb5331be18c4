//! Topic filters: what they match, and which to ask a broker for.

use rumqttc::QoS;
use std::collections::BTreeMap;

/// Whether a filter matches a topic. A wildcard does not match a first level that starts with `$`.
pub(crate) fn matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && !filter.starts_with('$') {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

/// A filter that covers both, if some topic matches both.
fn merged(a: &str, b: &str) -> Option<String> {
    if a.starts_with('$') != b.starts_with('$') {
        return None;
    }
    let mut a = a.split('/');
    let mut b = b.split('/');
    let mut levels = Vec::new();
    loop {
        match (a.next(), b.next()) {
            (None, None) => break,
            (Some("#"), _) | (_, Some("#")) => {
                levels.push("#");
                break;
            }
            (Some(a), Some(b)) if a == b => levels.push(a),
            (Some("+"), Some(_)) | (Some(_), Some("+")) => levels.push("+"),
            _ => return None,
        }
    }
    Some(levels.join("/"))
}

/// Filters that cover these and do not overlap. A broker may send a copy for each subscription that a message matches,
/// and nothing would tell those copies from equal messages.
pub(super) fn cover<'a>(filters: impl Iterator<Item = (&'a str, QoS)>) -> BTreeMap<String, QoS> {
    let mut cover = BTreeMap::<String, QoS>::new();
    for (filter, mut qos) in filters {
        let mut filter = filter.to_owned();
        while let Some((other, both)) = cover.keys().find_map(|other| Some((other.clone(), merged(other, &filter)?))) {
            qos = cover.remove(&other).filter(|other| *other as u8 > qos as u8).unwrap_or(qos);
            filter = both;
        }
        cover.insert(filter, qos);
    }
    cover
}

/// Whether some topic matches both.
pub(super) fn overlap(a: &str, b: &str) -> bool {
    merged(a, b).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cover_matches_each_wanted_topic_once() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut path = |levels: &[&str], ends: &[&str]| {
            let start: Vec<&str> = (0..random.usize(1..4)).map(|_| levels[random.usize(..levels.len())]).collect();
            start.join("/") + ends[random.usize(..ends.len())]
        };
        for _ in 0..500 {
            let filters: Vec<String> = (0..4).map(|_| path(&["a", "b", "$c", "+"], &["", "", "/#"])).collect();
            let cover = cover(filters.iter().map(|filter| (filter.as_str(), QoS::AtMostOnce)));
            for _ in 0..30 {
                let topic = path(&["a", "b", "$c"], &[""]);
                let wanted = filters.iter().any(|filter| matches(filter, &topic));
                let copies = cover.keys().filter(|filter| matches(filter, &topic)).count();
                assert!((usize::from(wanted)..=1).contains(&copies), "{topic} in {filters:?} as {cover:?}");
            }
        }
    }
}

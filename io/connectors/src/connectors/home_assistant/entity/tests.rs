//! What a board tells the broker.

use super::board::{Board, MAX_ENTITIES};
use super::definition::{Entity, Family};
use crate::connectors::home_assistant::tests::fixture;

fn board() -> Board {
    Board::new(Family::new("Cost today", "Cost today {room}", "sensor", "homeassistant", Default::default()))
}

fn entity(id: u64, state: usize) -> Entity {
    Entity { id, name: format!("Cost today {id}"), state: format!(r#"{{"state":{state}}}"#) }
}

fn last_levels(board: &mut Board) -> Vec<String> {
    board.take().iter().map(|(topic, _)| topic.rsplit('/').next().unwrap().into()).collect()
}

#[test]
fn states_go_before_the_availability_and_a_flood_leaves_the_latest() {
    let mut board = board();
    assert!(board.take().is_empty());
    assert!(board.update(entity(1, 0)).is_ok());
    assert_eq!(last_levels(&mut board), ["state", "config", "availability"]);
    assert!([entity(1, 1), entity(1, 1), entity(1, 0), entity(2, 0)].into_iter().all(|it| board.update(it).is_ok()));
    assert_eq!(last_levels(&mut board), ["state", "state", "state", "config"]);
    assert!((1..=5000).all(|state| board.update(entity(1, state)).is_ok()));
    let sent = board.take();
    assert_eq!((sent.len(), &sent[0].1), (5, &entity(1, 5000).state));
}

#[test]
fn a_full_board_takes_no_new_entity_and_still_updates_the_old() {
    let mut board = board();
    assert!((0..MAX_ENTITIES as u64).all(|id| board.update(entity(id, 0)).is_ok()));
    assert!(board.update(entity(u64::MAX, 0)).is_err());
    assert!(board.update(entity(0, 1)).is_ok());
}

/// Home Assistant knows an entity by its id, so that must stay the same in every release.
#[test]
fn version_1_of_the_position_still_announces_the_same_entity() {
    let mut today = board();
    assert!(today.update(entity(7, 3)).is_ok());
    let mut restored = board();
    restored.restore(&fixture("ha-entities-1", &today.position().unwrap())).unwrap();
    let sent = restored.take();
    assert_eq!(sent[0].1, r#"{"state":3}"#);
    assert_eq!(sent[1].0, "homeassistant/sensor/dsm/cost_today_5f535d3a_0000000000000007/config");
}

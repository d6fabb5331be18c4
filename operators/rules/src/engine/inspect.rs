//! The table, for people: each action as a tree of what it has started, what it waits for, and why it failed.

use super::frame::cell_at;
use super::rows::{INSTANCE, Instance, Row, SubAction, split_key};
use crate::program::{Action, Branch, Column, CompiledHead, Phase, Precondition, Program};
use crate::syntax::spelled;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::{Cell, key_cells};
use dsm_runtime::{Type, time};
use serde_json::{Map, Value as Json, json};

/// How many actions and objects are listed.
const LISTED: usize = 1000;
/// How deep a tree goes.
const DEEPEST: usize = 24;

pub struct Inspector<'a> {
    pub program: &'a Program,
    pub skew: i64,
}

fn find<'a>(table: &'a Table<Row>, id: &[u8]) -> Option<&'a Instance> {
    let row = table.find(&[&INSTANCE.to_le_bytes(), id].concat())?;
    if let Row::Instance(instance) = table.get(row) { Some(instance) } else { None }
}

fn text(cell: Cell<'_>) -> Json {
    cell.value(Type::String).to_json()
}

fn fields(columns: &[Column], cells: &[u8]) -> Json {
    let field = |(column, cell): (&Column, Cell<'_>)| {
        (column.name.clone(), cell.value(column.ty.unwrap_or(Type::String)).to_json())
    };
    columns.iter().zip(key_cells(cells).skip(1)).map(field).collect()
}

/// Whether an action has what a rule needs: none if that is still open.
fn has(instance: &Instance, need: &Precondition) -> Option<bool> {
    match need {
        Precondition::Step(label, phase) => match (instance.steps.iter().find(|step| step.label == *label)?, phase) {
            (_, Phase::Initiated) => Some(true),
            (step, _) => step.outcome.as_ref().map(|(_, failure)| failure.is_some() == (*phase == Phase::Failed)),
        },
        Precondition::Mark(name, taken) => {
            instance.marks.iter().find(|(made, _)| made == name).map(|(_, went)| taken.is_none() || went == taken)
        }
    }
}

fn mark_name(name: &str) -> String {
    let last = name.rsplit('$').next().unwrap_or(name);
    last.strip_prefix("if_").map_or_else(|| spelled(last), |number| format!("IF {number}"))
}

fn describe(need: &Precondition) -> String {
    match need {
        Precondition::Step(label, phase) => {
            format!("`{}` to {}", spelled(label), ["start", "succeed", "fail"][*phase as usize])
        }
        Precondition::Mark(name, Some(taken)) => {
            format!("{} to take {}", mark_name(name), if *taken { "THEN" } else { "ELSE" })
        }
        Precondition::Mark(name, None) => match name.split_once("$ended_") {
            Some((_, label)) => format!("`{}` to end", spelled(label)),
            None => mark_name(name),
        },
    }
}

impl Inspector<'_> {
    fn time(&self, ms: i64) -> Json {
        time::to_iso((ms + self.skew).clamp(time::MIN, time::MAX)).into()
    }

    pub fn overview(&self, table: &Table<Row>) -> Map<String, Json> {
        let mut actions = Vec::new();
        let mut failures = Vec::new();
        let mut objects = Vec::new();
        let mut events = 0;
        let mut waiting = 0;
        let mut groups = 0;
        for id in table.ids() {
            match table.get(id) {
                Row::Instance(instance) if actions.len() < LISTED && self.is_root(table, instance) => {
                    actions.push(self.tree(table, instance, 0))
                }
                Row::Object(object) if objects.len() < LISTED => {
                    let state = self.program.state(split_key(table.key(id)).0);
                    objects.extend(state.zip(object.current.first()).map(|(state, (times, cells))| {
                        let fields = fields(&self.program.kinds[state.kind].columns[1..], cells);
                        json!({ "state": spelled(&state.name), "since": self.time(times.at[0]), "fields": fields, "old versions": object.past.len() })
                    }));
                }
                Row::Failures(trees) => {
                    failures.extend(trees.iter().filter_map(|tree| serde_json::from_str::<Json>(tree).ok()))
                }
                Row::Events(row) => events += row.queues[0].len() + row.queues[1].len(),
                Row::Group(_) => groups += 1,
                Row::Due(matches) => waiting += matches.len(),
                _ => {}
            }
        }
        let parts = [
            ("running", json!(actions)),
            ("failed", json!(failures)),
            ("state", json!(objects)),
            ("events", json!(events)),
            ("deadlines", json!(waiting)),
            ("groups", json!(groups)),
        ];
        parts.into_iter().map(|(name, part)| (name.into(), part)).collect()
    }

    /// Whether it runs, and is not shown as a step of another that does.
    fn is_root(&self, table: &Table<Row>, instance: &Instance) -> bool {
        let parent = self.program.action(instance.action).map(|action| cell_at(&instance.cells, 1 + action.parameters));
        let parent = parent.and_then(|id| find(table, &super::actions::bytes_of(id)));
        instance.ended.is_none() && parent.is_none_or(|parent| parent.ended.is_some())
    }

    pub fn failure(&self, table: &Table<Row>, id: &[u8], because: Cell<'_>) -> Json {
        let Some(instance) = find(table, id) else { return Json::Null };
        let mut tree = self.tree(table, instance, 0);
        tree["status"] = "failed".into();
        tree["because"] = text(because);
        tree
    }

    pub(super) fn tree(&self, table: &Table<Row>, instance: &Instance, depth: usize) -> Json {
        let Some(action) = self.program.action(instance.action) else {
            return json!({ "status": "its rules have changed" });
        };
        let mut tree = json!({
            "action": spelled(&action.name),
            "id": text(cell_at(&instance.cells, 0)),
            "parameters": fields(self.program.parameters(action), &instance.cells),
            "started": self.time(instance.started),
            "status": "running",
        });
        let started = instance.steps.iter().map(|step| self.step(table, step, depth));
        let steps: Vec<Json> = started.chain(self.unstarted(table, action, instance)).collect();
        match instance.ended {
            Some(ended) => tree["ended"] = self.time(ended),
            None => {
                let running = instance.steps.iter().filter(|step| step.outcome.is_none());
                let mut awaited: Vec<String> =
                    running.map(|step| format!("`{}` to end", spelled(&step.label))).collect();
                for event in self
                    .rules(action)
                    .filter(|branch| self.is_listening(branch, instance))
                    .flat_map(|branch| &branch.listens)
                {
                    awaited.extend((!awaited.contains(event)).then(|| event.clone()));
                }
                tree["waits for"] = awaited.into();
                if let Some(due) = instance.waits.iter().map(|(due, ..)| due >> 1).min() {
                    tree["next deadline"] = self.time(due);
                }
            }
        }
        if !steps.is_empty() {
            tree["steps"] = steps.into();
        }
        tree
    }

    fn rules<'a>(&'a self, action: &'a Action) -> impl Iterator<Item = &'a Branch> {
        action.branches.iter().map(|&branch| &self.program.branches[branch])
    }

    /// Whether a rule has been reached, and can still bring about something new.
    fn is_listening(&self, branch: &Branch, instance: &Instance) -> bool {
        let is_spent = matches!(branch.head, CompiledHead::Mark(kind, _) if instance.marks.iter().any(|(name, _)| *name == self.program.kinds[kind].name));
        let is_met = |need: &Precondition| match need {
            Precondition::Step(_, Phase::Initiated) | Precondition::Mark(_, Some(_)) => {
                has(instance, need) == Some(true)
            }
            _ => has(instance, need) != Some(false),
        };
        !is_spent && branch.needs.iter().all(is_met)
    }

    fn step(&self, table: &Table<Row>, step: &SubAction, depth: usize) -> Json {
        let mut node = json!({ "step": spelled(&step.label), "action": spelled(&step.action), "id": text(cell_at(&step.id, 0)), "started": self.time(step.started) });
        let more = match &step.outcome {
            Some((ended, None)) => Some(json!({ "status": "succeeded", "ended": self.time(*ended) })),
            Some((_, Some(tree))) => serde_json::from_str(tree).ok().or_else(|| Some(json!({ "status": "failed" }))),
            None => {
                find(table, &step.id).filter(|_| depth < DEEPEST).map(|instance| self.tree(table, instance, depth + 1))
            }
        };
        if let (Some(node), Some(Json::Object(more))) = (node.as_object_mut(), more) {
            node.extend(more);
        }
        node
    }

    fn unstarted<'a>(
        &'a self,
        table: &'a Table<Row>,
        action: &'a Action,
        instance: &'a Instance,
    ) -> impl Iterator<Item = Json> {
        let starts = self.rules(action).flat_map(|branch| match &branch.head {
            CompiledHead::Start(starts) => starts.iter().map(|start| (branch, start)).collect(),
            _ => Vec::new(),
        });
        starts.filter(|(_, start)| instance.steps.iter().all(|step| step.label != start.label)).map(move |(branch, start)| {
            let mut node = json!({ "step": spelled(&start.label), "action": spelled(&self.program.actions[start.action].name) });
            let needs = |state: Option<bool>| branch.needs.iter().filter(|need| has(instance, need) == state).map(describe).collect::<Vec<_>>();
let missed = needs(Some(false));
let open = needs(None);
            if !missed.is_empty() || instance.ended.is_some() {
node["status"] = "skipped".into();
node["needed"] = if missed.is_empty() { open } else { missed }.into();
            } else if let Some(due) = self.due(table, instance, branch) {
                (node["status"], node["starts at"]) = ("waiting".into(), self.time(due));
            } else {
node["status"] = "waiting".into();
node["waits for"] = open.into();
            }
            node
        })
    }

    /// When a rule's waiting match is due.
    fn due(&self, table: &Table<Row>, instance: &Instance, branch: &Branch) -> Option<i64> {
        instance.waits.iter().find_map(|&(due, rank, number)| {
            let row = table.find(&[super::rows::DUE.to_le_bytes(), due.to_le_bytes()].concat())?;
            let Row::Due(matches) = table.get(row) else { return None };
            (matches.get(&(rank, number))?.branch == branch.digest).then_some(due >> 1)
        })
    }
}

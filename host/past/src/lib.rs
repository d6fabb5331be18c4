//! Puts into words what the engine finds when it [replays the past](dsm_runtime::past): `dsm why` and `dsm try`.

mod moment;
mod page;
mod saved_test;
mod story;
mod subject;
mod trial;
mod words;

use dsm_runtime::past::{Past, Question};
use dsm_runtime::{Catalogue, Error, Network, Result};
use std::fmt;
use std::path::Path;
use story::Story;
use subject::Subject;

/// A question, as a user gives it.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The name of an operator or a stream. An operator without a name can be given by its kind, or by a part of its location.
    pub operator: String,
    /// Each is a value of the operator's key, or `field=value`.
    pub key: Vec<String>,
    /// In ISO 8601, or as `03:10` or `Mon 03:10` for the last such time. By default it is the end of what is kept.
    pub at: Option<String>,
    /// How far to look back, in the same forms.
    pub since: Option<String>,
}

/// Lines of plain text, without control characters.
pub struct Answer(String);

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A replay runs all operators as one chain of calls, so it gets a thread with a deep stack.
fn on_deep_stack(work: impl FnOnce() -> Result<Answer> + Send) -> Result<Answer> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(dsm_testing::STACK).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::io("cannot start a thread", &error))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn tell(past: &Past, request: &Request) -> Result<Story> {
    let zone = past.scene_at(None)?.zone();
    let read =
        |text: &Option<String>, option| text.as_deref().map(|text| moment::read(text, option, &zone, past.present()));
    let at = read(&request.at, "--at").transpose()?.map(|moment| *moment.end());
    let since = read(&request.since, "--since").transpose()?.map(|moment| *moment.start());
    if since.zip(at).is_some_and(|(since, at)| since > at) {
        return Err(Error::new("--since must be before --at"));
    }
    let subject = Subject::find(&request.operator, &past.scene_at(at)?)?;
    let question = Question { operator: subject.operator.clone(), key: request.key.clone(), at, since };
    let story = Story::of(past.explain(&question)?, subject);
    Ok(if story.has_firing() { story } else { look_further(past, request, &story).unwrap_or(story) })
}

/// Tells a story again from all that is kept, if it has only the last hours and the user has not asked for that.
fn look_further(past: &Past, request: &Request, story: &Story) -> Option<Story> {
    let Story { account, subject, .. } = story;
    let since = past.present().min(*account.span.end()).saturating_sub(past.keeps());
    if request.since.is_some() || !account.is_partial || since >= *account.span.start() {
        return None;
    }
    let at = request.at.as_ref().map(|_| *account.span.end());
    let question = Question { operator: subject.operator.clone(), key: request.key.clone(), at, since: Some(since) };
    // An older version of the network may not be fit for a replay. The first story says how far it looks.
    Some(Story::of(past.explain(&question).ok()?, subject.clone()))
}

/// Says what an operator of the network whose state is in this folder did, and why. It changes nothing and sends nothing.
pub fn why(folder: &Path, catalogue: &Catalogue, request: &Request) -> Result<Answer> {
    on_deep_stack(|| Ok(Answer(tell(&Past::open(folder, catalogue)?, request)?.text)))
}

/// As [`why`], and also writes the moment to a file as a test.
pub fn why_with_test(folder: &Path, catalogue: &Catalogue, request: &Request, file: &Path) -> Result<Answer> {
    on_deep_stack(|| {
        let past = Past::open(folder, catalogue)?;
        let story = tell(&past, request)?;
        let saved = saved_test::save(&story, &|| look_further(&past, request, &story), &past, catalogue, file);
        let saved = saved.map_err(|error| Error::new((story.account.redact)(&error.to_string())))?;
        Ok(Answer(format!("{}\n{saved}\n", story.text)))
    })
}

/// Says how the outputs would have differed with an edited network. It lists at most `most` messages.
pub fn try_edit(
    folder: &Path,
    catalogue: &Catalogue,
    edited: &Network,
    since: Option<&str>,
    most: usize,
) -> Result<Answer> {
    on_deep_stack(|| {
        let past = Past::open(folder, catalogue)?;
        let zone = past.scene_at(None)?.zone();
        let since = since.map(|text| moment::read(text, "--since", &zone, past.present())).transpose()?;
        Ok(Answer(trial::report(&past.compare(edited, since.map(|moment| *moment.start()))?, most)))
    })
}

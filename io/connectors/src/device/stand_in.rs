//! What takes a device's place in `dsm test`.

use super::{Answer, Command, CommandEncoder, DeviceFields, Point};
use dsm_runtime::simulation::{Message, Receiver, Sender, StandIn};
use dsm_runtime::tuple::{Origin, Tuple};
use dsm_runtime::{Args, Intake, Problem, Reporter, Result, Value};
use serde_json::{Map, Value as Json};

/// A source that takes one poll as a JSON object, with a member for each point that answers.
pub(crate) fn source_stand_in<P: Point>(fields: DeviceFields<P>) -> StandIn {
    StandIn::Source(Box::new(SimulatedDevice(fields)))
}

struct SimulatedDevice<P>(DeviceFields<P>);

impl<P: Point> SimulatedDevice<P> {
    fn answers(&self, payload: &[u8]) -> Result<Vec<Answer>, String> {
        let addresses: Vec<String> = self.0.points.iter().map(ToString::to_string).collect();
        let given: Map<String, Json> = serde_json::from_slice(payload)
            .map_err(|_| format!(r#"a poll is an object of points, as in {{"{}": 1}}"#, addresses[0]))?;
        if let Some(stray) = given.keys().find(|key| !addresses.contains(key)) {
            return Err(Problem::unknown("point", stray, &addresses).to_string());
        }
        let answer = |(point, address): (&P, &String)| match given.get(address) {
            None | Some(Json::Null) => Ok(Value::Null),
            Some(value) => point.simulate(value),
        };
        Ok(self.0.points.iter().zip(&addresses).map(answer).collect())
    }
}

impl<P: Point> Receiver for SimulatedDevice<P> {
    fn filter(&self) -> Option<&str> {
        None
    }

    fn subscribes(&self, _: &str) -> bool {
        false
    }

    fn takes_retained(&self) -> bool {
        false
    }

    fn keeps_input(&self) -> bool {
        false
    }

    fn read(&mut self, message: &Message, intake: &mut Intake, reporter: &Reporter) -> Result<()> {
        let raw = String::from_utf8_lossy(&message.payload).into_owned();
        let origin = Origin { source: reporter.name().into(), line: None, raw };
        let answers = match self.answers(&message.payload) {
            Ok(answers) => answers,
            Err(reason) => return intake.reject(&origin, &reason),
        };
        self.0.faults(&answers).iter().try_for_each(|fault| intake.reject(&origin, fault))?;
        let mut tuple = Vec::new();
        self.0.write(&answers, &mut tuple);
        intake.admit(Tuple::new(&tuple), || origin)
    }
}

/// A sink that a test names by its location, or by the last parts of that.
pub(crate) fn sink_stand_in<C: Command>(args: &Args<'_>, encoder: CommandEncoder<C>) -> StandIn {
    let location = args.text("location").unwrap_or_default().into();
    StandIn::Sink(Box::new(SimulatedPoint { location, encoder }))
}

struct SimulatedPoint<C> {
    location: String,
    encoder: CommandEncoder<C>,
}

impl<C: Command> Sender for SimulatedPoint<C> {
    fn pattern(&self) -> &str {
        &self.location
    }

    fn address(&self, written: &str) -> Option<String> {
        let before = self.location.strip_suffix(written).filter(|_| !written.is_empty())?;
        (before.is_empty() || before.ends_with('/')).then(|| self.location.clone())
    }

    fn make(&mut self, tuple: Tuple<'_>, reporter: &Reporter) -> Result<Option<Message>> {
        let command = self.encoder.command(tuple, reporter)?;
        let address = Some(self.location.clone());
        Ok(command.map(|command| Message { address, payload: command.shown().into(), retained: false }))
    }
}

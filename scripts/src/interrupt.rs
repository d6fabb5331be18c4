//! Stops Lua code that would run on.

use mlua::{HookTriggers, Lua, Result, VmState};

/// How many Lua instructions run between checks.
const CHECK_EVERY: u32 = 10_000;

/// Once `check` fails, the code that runs ends with its error, even if that code catches errors.
pub fn install(lua: &Lua, check: impl Fn() -> Result<()> + Clone + 'static) -> Result<()> {
    let hooked = check.clone();
    lua.load(include_str!("interrupt.lua")).set_name("=dsm").call::<()>(lua.create_function(move |_, ()| check())?)?;
    let triggers = HookTriggers::new().every_nth_instruction(CHECK_EVERY);
    lua.set_global_hook(triggers, move |_, _| hooked().map(|()| VmState::Continue))
}

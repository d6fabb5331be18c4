function on_tuple(t, state)
    state.n, state.last = (state.n or 0) + t.meter, { t.room, t.co2, true }
    set_timer("quiet", 25)
end

function on_timer(_, state)
    emit { n = state.n }
end

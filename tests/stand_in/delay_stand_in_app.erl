%% Starts the stand-in's one server with the broker.
-module(delay_stand_in_app).
-behaviour(application).
-behaviour(supervisor).
-export([start/2, stop/1, init/1]).

start(_Type, _Arguments) -> supervisor:start_link(?MODULE, []).

stop(_State) -> ok.

init([]) ->
    {ok, {#{}, [#{id => delay_stand_in, start => {delay_stand_in, start_link, []}}]}}.

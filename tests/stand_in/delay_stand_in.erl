%% Holds one node's delayed messages and releases them in due order.
%%
%% They are written to disk only at a clean stop, so a crash loses confirmed messages.
-module(delay_stand_in).
-behaviour(gen_server).
-export([start_link/0, hold/3, held/1, forget/0, set_lag/1]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

-include_lib("rabbit_common/include/rabbit.hrl").

%% messages maps {due time, arrival number} to {exchange name, message}.
-record(state, {messages = gb_trees:empty(), arrivals = 0, lag_ms = 0}).

start_link() -> gen_server:start_link({local, ?MODULE}, ?MODULE, [], []).

hold(#exchange{name = Name}, Message, DelayMs) -> call({hold, Name, Message, DelayMs}).

held(#exchange{name = Name}) -> call({held, Name}).

forget() -> call(forget).

set_lag(LagMs) -> call({set_lag, LagMs}).

call(Request) -> gen_server:call(?MODULE, Request, infinity).

init([]) ->
    process_flag(trap_exit, true),
    case file:read_file(saved_path()) of
        {ok, Saved} ->
            ok = file:delete(saved_path()),
            {ok, binary_to_term(Saved), 0};
        {error, enoent} ->
            {ok, #state{}}
    end.

handle_call({hold, Name, Message, DelayMs}, _From,
            State = #state{messages = Messages, arrivals = Arrivals}) ->
    More = gb_trees:insert({now_ms() + DelayMs, Arrivals}, {Name, Message}, Messages),
    reply(ok, State#state{messages = More, arrivals = Arrivals + 1});
handle_call({held, Name}, _From, State = #state{messages = Messages}) ->
    reply(length([Held || {Held, _} <- gb_trees:values(Messages), Held =:= Name]), State);
handle_call(forget, _From, State) ->
    reply(ok, State#state{messages = gb_trees:empty()});
handle_call({set_lag, LagMs}, _From, State) ->
    reply(ok, State#state{lag_ms = LagMs}).

handle_cast(_Request, State) -> {noreply, State, 0}.

handle_info(_TimeoutOrQueueEvent, State) ->
    {Rest, WaitMs} = release_due(State),
    {noreply, Rest, WaitMs}.

terminate(_Reason, State) -> file:write_file(saved_path(), term_to_binary(State)).

reply(Reply, State) ->
    {Rest, WaitMs} = release_due(State),
    {reply, Reply, Rest, WaitMs}.

release_due(State = #state{messages = Messages, lag_ms = LagMs}) ->
    case gb_trees:is_empty(Messages) of
        true ->
            {State, infinity};
        false ->
            {{DueMs, _}, {Name, Message}, Rest} = gb_trees:take_smallest(Messages),
            case DueMs + LagMs - now_ms() of
                WaitMs when WaitMs > 0 ->
                    {State, min(WaitMs, 1000)};
                _ ->
                    delay_stand_in_exchange:release(Name, Message),
                    release_due(State#state{messages = Rest})
            end
    end.

now_ms() -> os:system_time(millisecond).

saved_path() -> filename:join(os:getenv("HOME"), "stand-in.saved").

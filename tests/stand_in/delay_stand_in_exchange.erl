%% An x-delayed-message exchange type for tests, with the habits that delayd must cope with:
%% - an x-delay that is not between 1 and 2^32 - 1 routes at once;
%% - a held message counts as unroutable, so `mandatory` returns it and an alternate exchange
%%   gets a copy at once;
%% - what no queue takes at the due time is dropped;
%% - RabbitMQ 4 (MESSAGE_CONTAINERS) negates x-delay on delivery, and 3.10 does not.
-module(delay_stand_in_exchange).
-behaviour(rabbit_exchange_type).
-export([release/2]).
-export([description/0, serialise_events/0, validate/1, validate_binding/2, create/2,
         policy_changed/2, add_binding/3, remove_bindings/3, assert_args_equivalence/2,
         info/1, info/2]).
-ifdef(MESSAGE_CONTAINERS).
-export([route/3, delete/2]).
-else.
-export([route/2, delete/3]).
-endif.

-include_lib("rabbit_common/include/rabbit.hrl").

-rabbit_boot_step(
   {?MODULE,
    [{description, "stand-in exchange type x-delayed-message"},
     {mfa, {rabbit_registry, register, [exchange, <<"x-delayed-message">>, ?MODULE]}},
     {cleanup, {rabbit_registry, unregister, [exchange, <<"x-delayed-message">>]}},
     {requires, rabbit_registry},
     {enables, recovery}]}).

-ifdef(MESSAGE_CONTAINERS).

route(X, Message, Options) -> hold_or_route(X, Message, [Options]).

delete(Serial, X) -> (inner(X)):delete(Serial, X).

delay_header(Message) -> mc:x_header(<<"x-delay">>, Message).

publish(X, Message) ->
    {_Type, DelayMs} = delay_header(Message),
    rabbit_queue_type:publish_at_most_once(X, mc:set_annotation(<<"x-delay">>, -DelayMs, Message)).

-else.

route(X, Delivery) -> hold_or_route(X, Delivery, []).

delete(Transaction, X, Bindings) -> (inner(X)):delete(Transaction, X, Bindings).

delay_header(#delivery{message = #basic_message{content = Content}}) ->
    case rabbit_basic:extract_headers(Content) of
        undefined -> undefined;
        Headers -> rabbit_misc:table_lookup(Headers, <<"x-delay">>)
    end.

publish(X, #delivery{message = Message}) ->
    Delivery = rabbit_basic:delivery(false, false, Message, undefined),
    rabbit_amqqueue:deliver(rabbit_amqqueue:lookup(rabbit_exchange:route(X, Delivery)), Delivery).

-endif.

hold_or_route(X, Message, Options) ->
    IsRelease = self() =:= whereis(delay_stand_in),
    case delay_header(Message) of
        {_Type, DelayMs} when not IsRelease, is_integer(DelayMs),
                              DelayMs > 0, DelayMs < 1 bsl 32 ->
            ok = delay_stand_in:hold(X, Message, DelayMs),
            [];
        _ ->
            apply(inner(X), route, [X, Message | Options])
    end.

release(Name, Message) ->
    case rabbit_exchange:lookup(Name) of
        {ok, X} -> publish(X, Message);
        {error, not_found} -> ok
    end.

%% The exchange type that does the routing.
inner(#exchange{arguments = Arguments}) ->
    case rabbit_misc:table_lookup(Arguments, <<"x-delayed-type">>) of
        {longstr, Type} ->
            {ok, Module} = rabbit_registry:lookup_module(exchange, binary_to_atom(Type)),
            Module;
        _ ->
            rabbit_misc:protocol_error(precondition_failed, "x-delayed-type is missing", [])
    end.

description() -> [{description, <<"Test stand-in for the delayed-message exchange">>}].
serialise_events() -> false.
info(_X) -> [].
info(_X, _Items) -> [].
validate(X) -> (inner(X)):validate(X).
validate_binding(X, Binding) -> (inner(X)):validate_binding(X, Binding).
create(Serial, X) -> (inner(X)):create(Serial, X).
policy_changed(Old, New) -> (inner(Old)):policy_changed(Old, New).
add_binding(Serial, X, Binding) -> (inner(X)):add_binding(Serial, X, Binding).
remove_bindings(Serial, X, Bindings) -> (inner(X)):remove_bindings(Serial, X, Bindings).
assert_args_equivalence(X, Arguments) -> rabbit_exchange:assert_args_equivalence(X, Arguments).

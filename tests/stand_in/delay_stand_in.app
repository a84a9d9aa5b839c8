{application, delay_stand_in,
 [{description, "A test stand-in for the x-delayed-message exchange type"},
  {vsn, "1.0.0"},
  {modules, [delay_stand_in, delay_stand_in_app, delay_stand_in_exchange]},
  {registered, [delay_stand_in]},
  {applications, [kernel, stdlib, rabbit_common, rabbit]},
  {mod, {delay_stand_in_app, []}}]}.

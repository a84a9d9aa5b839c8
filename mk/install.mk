# `make install` and `make uninstall`. An existing configuration is never replaced or removed.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/delayd
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
INSTALL ?= install
LOWDOWN ?= lowdown

CONFIG_PATH := $(SYSCONFDIR)/delayd/delayd.ini
UNITS := delayd.service delayd@.service
MANUALS := delayd.8 delayd.ini.5 delayctl.1
DOCUMENTS := $(wildcard docs/*.md)
EXAMPLES := etc/delayd.ini etc/prometheus/alerts.yml etc/grafana/dashboard.json
SCRIPTS := scripts/export-plugin
RELOCATE = sed -e 's|/usr/bin/delayd|$(BINDIR)/delayd|g' -e 's|/etc/delayd/|$(SYSCONFDIR)/delayd/|g'

.PHONY: install install-man uninstall man always

# The programs know where their configuration is, so they are rebuilt when that changes.
PROGRAM_OBJECTS := $(call objects_in,src/delayd src/delayctl)
$(PROGRAM_OBJECTS): ALL_CPPFLAGS += -DDELAYD_CONFIG_PATH='"$(CONFIG_PATH)"'
$(PROGRAM_OBJECTS): $(BUILD)/config-path
$(BUILD)/config-path: always
	@mkdir -p $(@D)
	@echo '$(CONFIG_PATH)' | cmp -s - $@ || echo '$(CONFIG_PATH)' > $@

man: $(addprefix $(BUILD)/man/,$(MANUALS))
$(BUILD)/man/delayd.8: docs/delayd.md
$(BUILD)/man/delayd.8: SUMMARY := delay RabbitMQ messages
$(BUILD)/man/delayd.ini.5: docs/configuration.md
$(BUILD)/man/delayd.ini.5: SUMMARY := configuration of delayd and delayctl
$(BUILD)/man/delayctl.1: docs/delayctl.md
$(BUILD)/man/delayctl.1: SUMMARY := inspect and control delayd
$(addprefix $(BUILD)/man/,$(MANUALS)): mk/manual.awk
	@mkdir -p $(@D)
	awk -v page='$(basename $(@F))' -v summary='$(SUMMARY)' -f $< $(filter %.md,$^) > $@.md
	$(LOWDOWN) -s -Tman --out-no-smarty -M title='$(basename $(@F))' \
		-M section='$(subst .,,$(suffix $@))' -M source='delayd $(VERSION)' -o $@ $@.md

install: all
	$(INSTALL) -d $(foreach place,BINDIR UNITDIR SYSUSERSDIR DOCDIR,'$(DESTDIR)$($(place))') \
		'$(DESTDIR)$(DATADIR)/delayd' '$(DESTDIR)$(SYSCONFDIR)/delayd'
	$(INSTALL) -m 755 $(PROGRAMS) '$(DESTDIR)$(BINDIR)'
	$(INSTALL) -m 644 $(DOCUMENTS) '$(DESTDIR)$(DOCDIR)'
	$(INSTALL) -m 644 $(EXAMPLES) '$(DESTDIR)$(DATADIR)/delayd'
	$(INSTALL) -m 755 $(SCRIPTS) '$(DESTDIR)$(DATADIR)/delayd'
	$(INSTALL) -m 644 systemd/delayd.sysusers '$(DESTDIR)$(SYSUSERSDIR)/delayd.conf'
	for unit in $(UNITS); do \
		$(RELOCATE) systemd/$$unit > '$(DESTDIR)$(UNITDIR)'/$$unit && \
		chmod 644 '$(DESTDIR)$(UNITDIR)'/$$unit || exit; \
	done
	test -e '$(DESTDIR)$(CONFIG_PATH)' || test -L '$(DESTDIR)$(CONFIG_PATH)' || \
		$(INSTALL) -m 644 etc/delayd.ini '$(DESTDIR)$(CONFIG_PATH)'
	@if command -v $(LOWDOWN) > /dev/null; then $(MAKE) --no-print-directory install-man; \
	else echo 'The manual pages were left out: they need lowdown.'; fi

install-man: man
	for page in $(MANUALS); do \
		$(INSTALL) -D -m 644 $(BUILD)/man/$$page '$(DESTDIR)$(MANDIR)'/man$${page##*.}/$$page || exit; \
	done

uninstall:
	$(RM) $(foreach file,$(notdir $(PROGRAMS)),'$(DESTDIR)$(BINDIR)/$(file)') \
		$(foreach file,$(notdir $(DOCUMENTS)),'$(DESTDIR)$(DOCDIR)/$(file)') \
		$(foreach file,$(notdir $(EXAMPLES) $(SCRIPTS)),'$(DESTDIR)$(DATADIR)/delayd/$(file)') \
		$(foreach file,$(UNITS),'$(DESTDIR)$(UNITDIR)/$(file)') \
		$(foreach file,$(MANUALS),'$(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(file)))/$(file)') \
		'$(DESTDIR)$(SYSUSERSDIR)/delayd.conf'
	for place in '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(DATADIR)/delayd'; do \
		test ! -d "$$place" || rmdir --ignore-fail-on-non-empty "$$place"; \
	done

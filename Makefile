# `make` builds the programs; `make SANITIZE=1` builds them with ASan and UBSan in build/sanitize.
# The other targets are in mk/.

VERSION := 0.1.1
LIBRARIES := librabbitmq libpq libevent libevent_openssl openssl jansson ini_config libsystemd

ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

ALL_CPPFLAGS := -Isrc -I$(BUILD) -D_GNU_SOURCE -DDELAYD_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES))) $(CPPFLAGS)
ALL_CFLAGS := -std=c11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes $(if $(WERROR),-Werror) $(SANITIZERS) $(CFLAGS)
ALL_LDLIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm $(LDLIBS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $^ $(ALL_LDLIBS)

objects_in = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(addsuffix /*.c,$(1)))))
PROGRAMS := $(patsubst src/%/main.c,$(BUILD)/%,$(wildcard src/*/main.c))
ARCHIVE := $(BUILD)/libdelayd.a
MIGRATIONS := $(sort $(wildcard sql/*.sql))

.PHONY: all clean
.DELETE_ON_ERROR:
all: $(PROGRAMS)

$(BUILD)/delayd: $(call objects_in,src/delayd) $(ARCHIVE)
	$(LINK)

$(BUILD)/delayctl: $(call objects_in,src/delayctl) $(ARCHIVE)
	$(LINK)

$(ARCHIVE): $(call objects_in,src/core src/amqp src/store src/stages src/runtime)
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# One C string for each migration.
$(BUILD)/migrations.inc: $(MIGRATIONS)
	@mkdir -p $(@D)
	for file in $^; do sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $$file; echo ,; done > $@

$(BUILD)/obj/src/store/migrate.o: $(BUILD)/migrations.inc

clean:
	$(RM) -r $(BUILD)

include $(sort $(wildcard mk/*.mk))
-include $(wildcard $(BUILD)/obj/*/*/*.d)

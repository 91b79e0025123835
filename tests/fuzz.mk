# A fuzzer would never get past a checksum, so these two targets are linked without that check.
$(BUILD)/fuzz/filter_file $(BUILD)/fuzz/journal: LDFLAGS += -Wl,--wrap=decode_checksum

swav_test(remote LINK swav::remote)

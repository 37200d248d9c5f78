package probe

import "errors"

func unprivileged() error { return errors.ErrUnsupported }

func onlyPretendRoot() error { return unprivileged() }

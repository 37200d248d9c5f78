package tokens

// EstimateSent counts bytes that are about to go to a model's host, and that cannot be read, as input.
// It fails with a [SpentError] if they must not go.
func (m *Meter) EstimateSent(size int) error {
	return m.addEstimate(Count{Input: estimate(int64(size)), Estimated: true})
}

// EstimateReceived is like [Meter.EstimateSent], for bytes that are about to go to the sandbox, as output.
func (m *Meter) EstimateReceived(size int) error {
	return m.addEstimate(Count{Output: estimate(int64(size)), Estimated: true})
}

func (m *Meter) addEstimate(cost Count) error {
	if cost.Spent() == 0 {
		return nil
	}
	if err := m.Check(); err != nil {
		return err
	}
	m.settle(cost, nil)
	return nil
}

<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task3-QA-TrainingSet1-LiveQAMed>
	<Question QID="1">
		<QuestionText>How are kidney stones treated?</QuestionText>
		<AnswerList>
			<Answer AID="1_Answer1" SystemRank="1" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/tonsil-stones</AnswerURL>
				<AnswerText>Tonsil stones: These small white lumps form in the tonsils and can cause bad breath.</AnswerText>
			</Answer>
			<Answer AID="1_Answer2" SystemRank="2" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/lithotripsy</AnswerURL>
				<AnswerText>Lithotripsy: Shock waves break a kidney stone into pieces small enough to pass in the urine.</AnswerText>
			</Answer>
			<Answer AID="1_Answer3" SystemRank="3" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/kidney-stones-symptoms</AnswerURL>
				<AnswerText>Kidney stones (Symptoms): Nephrolithiasis causes severe pain in the side, nausea and hematuria.</AnswerText>
			</Answer>
			<Answer AID="1_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/kidney-stones-treatment</AnswerURL>
				<AnswerText>Kidney stones (Treatment): Small stones pass with fluids and analgesics. Larger ones are broken up by lithotripsy or removed by ureteroscopy.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="2">
		<QuestionText>What causes anemia?</QuestionText>
		<AnswerList>
			<Answer AID="2_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/iron-deficiency</AnswerURL>
				<AnswerText>Iron deficiency: Heavy periods and slow gastrointestinal bleeding use up iron and lower the hemoglobin.</AnswerText>
			</Answer>
			<Answer AID="2_Answer2" SystemRank="2" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/amnesia</AnswerURL>
				<AnswerText>Amnesia: Loss of memory may follow a head injury or encephalitis.</AnswerText>
			</Answer>
			<Answer AID="2_Answer3" SystemRank="3" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/anemia-diagnosis</AnswerURL>
				<AnswerText>Anemia (Diagnosis): A blood count measures hemoglobin and the size of the red cells.</AnswerText>
			</Answer>
			<Answer AID="2_Answer4" SystemRank="4" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/anemia-causes</AnswerURL>
				<AnswerText>Anemia (Causes): Anemia follows blood loss, a lack of iron or vitamins, chronic disease, or the early destruction of red cells.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="3">
		<QuestionText>What are the symptoms of pneumonia?</QuestionText>
		<AnswerList>
			<Answer AID="3_Answer1" SystemRank="1" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/plantar-fasciitis</AnswerURL>
				<AnswerText>Plantar fasciitis: Pain under the heel is worst with the first steps of the day.</AnswerText>
			</Answer>
			<Answer AID="3_Answer2" SystemRank="2" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/pneumonia-in-older-adults</AnswerURL>
				<AnswerText>Pneumonia in older adults: Confusion and fast breathing may be the only signs.</AnswerText>
			</Answer>
			<Answer AID="3_Answer3" SystemRank="3" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/pneumonia-symptoms</AnswerURL>
				<AnswerText>Pneumonia (Symptoms): Fever, cough, chest pain and shortness of breath are typical.</AnswerText>
			</Answer>
			<Answer AID="3_Answer4" SystemRank="4" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/pneumonia-prevention</AnswerURL>
				<AnswerText>Pneumonia (Prevention): Vaccination and stopping smoking lower the risk.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
	<Question QID="4">
		<QuestionText>How is hepatitis diagnosed?</QuestionText>
		<AnswerList>
			<Answer AID="4_Answer1" SystemRank="1" ReferenceRank="2" ReferenceScore="3">
				<AnswerURL>https://example.org/liver-function-tests</AnswerURL>
				<AnswerText>Liver function tests: Raised aminotransferases and bilirubin point to hepatitis or other liver injury.</AnswerText>
			</Answer>
			<Answer AID="4_Answer2" SystemRank="2" ReferenceRank="3" ReferenceScore="2">
				<AnswerURL>https://example.org/hepatitis-outlook</AnswerURL>
				<AnswerText>Hepatitis (Outlook): Many people recover fully, but chronic infection can lead to cirrhosis.</AnswerText>
			</Answer>
			<Answer AID="4_Answer3" SystemRank="3" ReferenceRank="1" ReferenceScore="4">
				<AnswerURL>https://example.org/hepatitis-diagnosis</AnswerURL>
				<AnswerText>Hepatitis (Diagnosis): Blood tests show liver inflammation and identify the virus. Elastography or a biopsy measures fibrosis.</AnswerText>
			</Answer>
			<Answer AID="4_Answer4" SystemRank="4" ReferenceRank="4" ReferenceScore="1">
				<AnswerURL>https://example.org/heparin</AnswerURL>
				<AnswerText>Heparin: This injected drug prevents thrombosis.</AnswerText>
			</Answer>
		</AnswerList>
	</Question>
</MEDIQA2019-Task3-QA-TrainingSet1-LiveQAMed>
